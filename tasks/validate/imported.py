"""Validates an imported task, which has only Harbor's layout: doing nothing must fail, and its solution must pass."""

import time
from collections.abc import AsyncIterator

from ownbench.schemas.records import GateResult, SandboxKind
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.validate.baseline_trial import run_baseline
from ownbench.warehouse.store import keep_log
from ownbench.warehouse.workspace import Workspace

_BASELINES = (("fails_before", "nop", "Doing nothing", False), ("passes_after", "oracle", "Its solution", True))


async def validate_imported(workspace: Workspace, task: TaskFolder) -> tuple[GateResult, ...]:
    """Runs the gates of an imported task in Docker, up to the first that fails."""
    results, started = [], time.monotonic()
    async for gate, passed, detail, log in _gates(workspace, task):
        seconds, started = round(time.monotonic() - started, 3), time.monotonic()
        results.append(
            GateResult(gate=gate, passed=passed, detail=detail, seconds=seconds, log=keep_log(workspace, log))
        )
        if not passed:
            # These raise if the machine is at fault, so that the task is not blamed.
            workspace.require_space()
            PROVIDERS[SandboxKind.DOCKER].check()
            break
    return tuple(results)


async def _gates(workspace: Workspace, task: TaskFolder) -> AsyncIterator[tuple[str, bool, str, str]]:
    try:
        log = await in_thread(PROVIDERS[SandboxKind.DOCKER].prepare, workspace, task.environment)
    except EnvironmentBuildError as error:
        yield "environment_builds", False, error.summary, error.log
        return
    yield "environment_builds", True, "The task's image builds.", log
    for gate, agent, who, must_pass in _BASELINES:
        reward, log = await run_baseline(workspace, SandboxKind.DOCKER, task, agent)
        passed = reward is not None and (reward == 1) == must_pass
        hint = " Sandboxes have no network, so its tests must install nothing." if must_pass and not passed else ""
        yield gate, passed, f"{who} gets {'no reward' if reward is None else f'a reward of {reward:g}'}.{hint}", log
