"""Measures the delay that the gateway adds to a call's first byte, and the gateway's memory over a long stream.

Calls through the gateway take an agent's whole path: from a container with network isolation, through the tunnel, with
a budget set. They are compared with the same calls made directly.
"""

import argparse
import asyncio
import json
import multiprocessing
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from aiohttp import web

from ownbench.schemas.example_models import SONNET
from ownbench.schemas.records import Call, Role
from ownbench.schemas.settings import BudgetSettings
from ownbench.schemas.settings.agents import ModelSettings
from ownbench.tasks.llm.budget import Budget
from ownbench.tasks.llm.gateway.grant import TrialGrant
from ownbench.tasks.llm.gateway.server import Gateway
from ownbench.tasks.llm.gateway.upstream import Upstream
from ownbench.tasks.sandbox.docker.container import Container
from ownbench.tasks.sandbox.docker.provider import PYTHON_IMAGE
from ownbench.tasks.sandbox.docker.tunnel import Tunnel
from ownbench.warehouse import store
from ownbench.warehouse.workspace import Workspace

TARGET_MS = 10
MODEL = SONNET.partition("/")[2]
CLIENT = Path(__file__).with_name("gateway_client.py").read_text(encoding="utf-8")


def event(**fields: object) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()


async def answer(request: web.Request) -> web.StreamResponse:
    megabytes = (await request.json())["megabytes"]
    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await reply.prepare(request)
    await reply.write(event(type="message_start", message={"model": MODEL, "usage": {"input_tokens": 1}}))
    delta = event(type="content_block_delta", index=0, delta={"type": "text_delta", "text": "x" * 30})
    for _ in range(16 * megabytes):
        await reply.write(delta * (2**16 // len(delta)))
    await reply.write(event(type="message_stop"))
    return reply


def serve_provider(listener: socket.socket) -> None:
    application = web.Application(client_max_size=2**26)
    application.router.add_post("/v1/messages", answer)
    web.run_app(application, sock=listener, print=None, access_log=None)


def measure(agent: Container, gateway: Gateway, token: str, direct_port: int, calls: int) -> None:
    def through_gateway(*arguments: int) -> list[float]:
        done = agent.run(["python3", "-c", CLIENT, str(gateway.port), token, MODEL, *map(str, arguments)])
        return [float(line) for line in done.stdout.split()] if done.status == 0 else sys.exit(done.stderr)

    def directly(*arguments: int) -> list[float]:
        command = [sys.executable, "-c", CLIENT, str(direct_port), token, MODEL, *map(str, arguments)]
        return [float(line) for line in subprocess.run(command, check=True, capture_output=True).stdout.split()]

    print(f"first byte, in ms; the target is {TARGET_MS} added\nrequest   direct  gateway    added   at p95    ratio")
    for kilobytes in (2, 100, 400):
        direct, proxied = directly(calls, kilobytes, 0), through_gateway(calls, kilobytes, 0)
        before, after = statistics.median(direct), statistics.median(proxied)
        tail = statistics.quantiles(proxied, n=20)[-1] - statistics.quantiles(direct, n=20)[-1]
        figures = (before, after, after - before, tail, after / before)
        print(f"{kilobytes:4} KB", *(f"{figure:8.1f}" for figure in figures))
    for megabytes in (10, 100, 1000):
        through_gateway(1, 2, megabytes)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
        print(f"peak memory after a stream of {megabytes:4} MB: {peak} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=serve_provider, args=(listener,), daemon=True).start()
        workspace, port = Workspace.create(Path(scratch)), listener.getsockname()[1]
        grant = TrialGrant(
            Upstream("anthropic", f"http://127.0.0.1:{port}", "NONE", ""),
            {MODEL: ModelSettings(model=f"anthropic/{MODEL}")},
            Call(role=Role.AGENT, requested_model=""),
            partial(store.append, workspace.root / "calls.jsonl"),
            agent_seconds=1800,
        )
        budget = Budget(workspace, BudgetSettings(trial_usd=5, run_usd=100, month_usd=100), "benchmark")
        with Gateway(budget) as gateway, Container(workspace.id, "benchmark").running(PYTHON_IMAGE) as agent:
            gateway.admit(grant)
            tunnel = Tunnel(agent, gateway.port)
            measure(agent, gateway, grant.token, port, options.calls)
            asyncio.run(gateway.expire(grant))
            tunnel.close()


if __name__ == "__main__":
    main()
