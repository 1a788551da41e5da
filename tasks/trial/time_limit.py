"""Extends an agent's time limit by the time that its model calls spent waiting in the gateway."""

import asyncio
import time
from functools import partial
from typing import Any

import httpx
from harbor.trial.errors import AgentTimeoutError
from harbor.trial.trial import Trial as HarborTrial

from ownbench.tasks.agents.harnesses import GatewayAddress
from ownbench.tasks.llm.gateway.server import WAITED_PATH

REQUEST_SECONDS = 10


def extend_by_waits(trial: HarborTrial, gateway: GatewayAddress) -> None:
    """Replaces Harbor's fixed time limit with one that grows with the waits. A multi-step task keeps Harbor's limit."""
    if not (limit := trial.agent_timeout_sec) or trial.task.config.steps:
        return
    run_phase = trial._run_agent_phase

    async def without_harbors_limit(**arguments: Any) -> None:
        arguments["timeout_sec"] = None
        try:
            await run_phase(**arguments)
        except AgentTimeoutError as error:
            raise AgentTimeoutError(f"Agent execution timed out after {limit} seconds") from error

    trial.agent.run = partial(_run_within, limit, gateway, trial.agent.run)  # type: ignore[method-assign]
    trial._run_agent_phase = without_harbors_limit  # type: ignore[method-assign]


async def _run_within(limit_seconds: float, gateway: GatewayAddress, run: Any, **arguments: Any) -> None:
    """Awaits an agent's `run`, and cancels it at the time limit, not counting waits in the gateway."""
    started, work, left = time.monotonic(), asyncio.create_task(run(**arguments)), limit_seconds
    try:
        while left > 0 and not work.done():
            await asyncio.wait([work], timeout=left)
            if not work.done():
                left = started + limit_seconds + await _waited_seconds(gateway) - time.monotonic()
        if work.done():
            await work
            return
    finally:
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
    raise TimeoutError


async def _waited_seconds(gateway: GatewayAddress) -> float:
    """Asks the gateway how long the agent's calls have waited. It uses HTTP, since the gateway may be remote."""
    is_public = gateway.url.startswith("https:")  # only a public gateway may need the user's proxy
    try:
        async with httpx.AsyncClient(trust_env=is_public, timeout=REQUEST_SECONDS) as client:
            response = await client.get(f"{gateway.url}/v1/{WAITED_PATH}", headers={"x-api-key": gateway.token})
            return float(response.raise_for_status().text)
    except (httpx.HTTPError, ValueError):
        return 0
