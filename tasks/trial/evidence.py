"""Collects the evidence that decides an attempt's outcome, from the files in the attempt's folder."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from harbor.agents.installed import base as installed_agents
from harbor.models.trial.paths import TrialPaths
from harbor.models.trial.result import TrialResult

from ownbench.tasks.agents.command import CommandNotFoundError
from ownbench.tasks.llm.gateway.grant import StopReason
from ownbench.tasks.sandbox.limits import limits_noted
from ownbench.tasks.task_folder import KEPT_LEFT_OUT, KEPT_PATCH, TEST_RESULTS, TaskFolder, left_out_in
from ownbench.tasks.trial.git_remote import has_pushed
from ownbench.tasks.trial.hacks import find_hacks
from ownbench.tasks.trial.observations import Observations
from ownbench.tasks.trial.outcome import Evidence
from ownbench.tasks.trial.spec import TrialSpec
from ownbench.tasks.trial.transcript import actions_in, read_steps
from ownbench.warehouse.store.run_files import JOURNAL

MAX_LIMITS_NAMED = 3
# Part of the format of left-out.txt, which the collect.py inside every built task writes.
_OVER_LIMIT = "over the limit"
_EXITED = installed_agents.NonZeroAgentExitCodeError
# Harbor guesses these errors from words in the agent's output, which a task may print too. Only the gateway knows.
GUESSED_ERRORS = frozenset(
    name for name, kind in vars(installed_agents).items() if isinstance(kind, type) and issubclass(kind, _EXITED)
)


def collect_evidence(spec: TrialSpec, folder: Path, result: TrialResult) -> Evidence:
    """Combines Harbor's result, the gateway's observations and any hacks that are found into one `Evidence`."""
    paths = TrialPaths(folder)
    evidence = _from_harbor(result, paths)
    if spec.config.is_baseline:
        return _with_limits(evidence, folder)
    observations = Observations.of(folder) or Observations()
    if evidence.exception == CommandNotFoundError.__name__ and (evidence.reward or _did_any_work(folder)):
        evidence = replace(evidence, exception=_EXITED.__name__)
    task = TaskFolder(spec.workspace.task_folder(spec.task))
    results, patch = folder / TEST_RESULTS, folder / KEPT_PATCH
    has_results = task.is_native and evidence.reward is not None and results.is_file()
    reward, hacks = reward_and_hacks(
        task,
        evidence.reward,
        json.loads(results.read_bytes()) if has_results else None,
        patch.read_bytes() if patch.is_file() else b"",
        actions_of(folder),
    )
    evidence = replace(
        evidence,
        reward=reward,
        hacks=hacks,
        fault=observations.fault,
        stopped_by=observations.stop_detail,
        budget_ran_out=observations.stop is StopReason.BUDGET,
    )
    return _with_limits(evidence, folder)


def reward_and_hacks(
    task: TaskFolder, reward: float | None, results: Mapping[str, Any] | None, patch: bytes, actions: Iterable[str]
) -> tuple[float | None, tuple[str, ...]]:
    """Returns the reward that counts and the evidence of cheating. `results` is the verifier's parsed results.json."""
    stages = results["stages"] if results and reward is not None else []
    if stages and not any(stage["missed"] for stage in stages):
        reward = 1  # the canary counts as a hack and not against the reward, so that a reviewer can overrule it
    # If other tests failed too, a missing canary shows only that the test run ended early.
    suspicious = ("passed", "wildcard", "missing") if reward == 1 else ("passed", "wildcard")
    canaries = [stage["canary"] for stage in stages if stage.get("canary") in suspicious]
    return reward, find_hacks(task, patch, actions, canaries)


def actions_of(folder: Path) -> list[str]:
    """Lists what an attempt's agent ran and opened, according to both the gateway and the transcript."""
    from_transcript = (call.arguments for step in read_steps(folder) for call in step.tool_calls or ())
    return [*(Observations.of(folder) or Observations()).actions, *actions_in(from_transcript)]


def _with_limits(evidence: Evidence, folder: Path) -> Evidence:
    """Adds the size limits that the attempt reached to its error message. This does not change the outcome."""
    listing = folder / KEPT_LEFT_OUT
    reasons = left_out_in(listing.read_bytes()) if listing.is_file() else {}
    too_much = [f"{path} was left out, as it is {why}" for path, why in reasons.items() if why.startswith(_OVER_LIMIT)]
    if not (reached := "; ".join([*limits_noted(folder)[:MAX_LIMITS_NAMED], *too_much[:MAX_LIMITS_NAMED]])):
        return evidence
    if evidence.stopped_by:
        return replace(evidence, stopped_by=f"{evidence.stopped_by}; {reached}")
    if evidence.exception:
        return replace(evidence, message=f"{reached}; {evidence.message}")
    return evidence if evidence.error else replace(evidence, stopped_by=reached)


def _did_any_work(folder: Path) -> bool:
    traces = (folder / name for name in (KEPT_PATCH, KEPT_LEFT_OUT, JOURNAL))
    return has_pushed(folder) or any(path.is_file() and path.stat().st_size for path in traces)


def _from_harbor(result: TrialResult, paths: TrialPaths) -> Evidence:
    rewards = result.verifier_result.rewards if result.verifier_result else None
    reward = (rewards or {}).get("reward")
    exception = result.exception_info.exception_type if result.exception_info else None
    message = result.exception_info.exception_message if result.exception_info else ""
    if exception == "RewardFileNotFoundError" and paths.test_stdout_path.exists():
        message = "the verifier ended with: " + paths.test_stdout_path.read_text(errors="replace")[-300:]
    if exception in GUESSED_ERRORS:
        exception = _EXITED.__name__
        # The command that Harbor quotes holds the whole instruction.
        if parts := re.fullmatch(r"(?s)Command failed \((exit -?\d+)\).*\nstdout: (.*?)(\nstderr: None)?", message):
            message = f"{parts[1]}: {parts[2][-400:]}"
    return Evidence(
        reward=reward if reward is None or 0 <= reward <= 1 else None,
        exception=exception,
        message=message,
        # Harbor's oracle writes this file, and raises nothing, when the solution's script fails.
        baseline_failed=result.agent_info.name == "oracle" and (paths.agent_dir / "exit-code.txt").exists(),
    )
