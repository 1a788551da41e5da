"""Extends an agent's time limit by the time for which the gateway has held its calls back."""

import asyncio
import time
from functools import partial
from typing import Any

import httpx
from harbor.trial.errors import AgentTimeoutError
from harbor.trial.trial import Trial as HarborTrial

from ownbench.tasks.agents.harnesses import GatewayAddress
from ownbench.tasks.llm.gateway.server import WAITED_PATH

ASK_SECONDS = 10


def extend_by_waits(trial: HarborTrial, line: GatewayAddress) -> None:
    """Takes the limit over from Harbor, which fixes it before the agent starts. A task of steps keeps Harbor's."""
    if not (limit := trial.agent_timeout_sec) or trial.task.config.steps:
        return
    run_phase = trial._run_agent_phase

    async def without_harbors_limit(**arguments: Any) -> None:
        arguments["timeout_sec"] = None
        try:
            await run_phase(**arguments)
        except AgentTimeoutError as error:
            raise AgentTimeoutError(f"Agent execution timed out after {limit} seconds") from error

    trial.agent.run = partial(_run_within, limit, line, trial.agent.run)  # type: ignore[method-assign]
    trial._run_agent_phase = without_harbors_limit  # type: ignore[method-assign]


async def _run_within(limit_seconds: float, line: GatewayAddress, run: Any, **arguments: Any) -> None:
    """Awaits an agent's `run`, and cancels it once it has had its time, not counting the waits."""
    started, work, left = time.monotonic(), asyncio.create_task(run(**arguments)), limit_seconds
    try:
        while left > 0 and not work.done():
            await asyncio.wait([work], timeout=left)
            if not work.done():
                left = started + limit_seconds + await _waited_seconds(line) - time.monotonic()
        if work.done():
            await work
            return
    finally:
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
    raise TimeoutError


async def _waited_seconds(line: GatewayAddress) -> float:
    """It asks over HTTP, since on a cluster the gateway is on another machine."""
    is_public = line.url.startswith("https:")  # only then may the way there be through the user's proxy
    try:
        async with httpx.AsyncClient(trust_env=is_public, timeout=ASK_SECONDS) as client:
            answer = await client.get(f"{line.url}/v1/{WAITED_PATH}", headers={"x-api-key": line.token})
            return float(answer.raise_for_status().text)
    except (httpx.HTTPError, ValueError):
        return 0
