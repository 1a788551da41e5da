"""One attempt, through Harbor's trial loop, and its record."""

import asyncio
from datetime import UTC, datetime

from harbor.models.trial.config import TaskConfig, TrialConfig
from harbor.models.trial.paths import TrialPaths
from harbor.models.trial.result import TrialResult
from harbor.trial.trial import Trial as HarborTrial
from pydantic import ValidationError

from ownbench.schemas.records import Trial, now
from ownbench.tasks.layout import TaskFolder
from ownbench.tasks.sandbox.environment import environment_config
from ownbench.tasks.trial.harnesses import HARNESSES
from ownbench.tasks.trial.outcome import Evidence, judge
from ownbench.tasks.trial.slots import Slot
from ownbench.warehouse import store

STOPPED = Evidence(exception="CancelledError", message="the run was stopped")


async def run_attempt(slot: Slot) -> Trial:
    attempt = len(slot.attempts()) + 1
    task = TaskFolder(slot.workspace.task_folder(slot.task))
    config = TrialConfig(
        task=TaskConfig(path=task.path),
        trial_name=slot.trial_id(attempt),
        trials_dir=slot.workspace.run_folder(slot.run_id),
        agent=HARNESSES[slot.config.harness].agent_config(task, slot.repeat),
        environment=environment_config(slot.workspace, slot.config.sandbox),
    )
    started_at = now()
    slot.folder(attempt).mkdir(parents=True)
    try:
        result = await (await HarborTrial.create(config)).run()
    except asyncio.CancelledError:
        _record(slot, attempt, STOPPED, started_at)
        raise
    except Exception as error:
        slot.workspace.require_space()
        return _record(slot, attempt, Evidence(exception=type(error).__name__, message=str(error)), started_at)
    if result.exception_info:
        # The attempt is left unrecorded if the disk is full, so that it does not use up a try.
        slot.workspace.require_space()
    return _record_result(slot, attempt, result)


def record_interrupted_attempts(slot: Slot) -> None:
    """After a kill: an attempt that Harbor had scored keeps its score, and any other is cancelled."""
    for attempt in slot.attempts():
        paths = TrialPaths(slot.folder(attempt))
        if slot.record(attempt).exists():
            continue
        try:
            result = TrialResult.model_validate_json(paths.result_path.read_bytes())
        except (FileNotFoundError, ValidationError):
            result = None
        if result and judge(_evidence(result, paths)).is_scored:
            _record_result(slot, attempt, result)
        else:
            _record(slot, attempt, STOPPED, datetime.fromtimestamp(paths.trial_dir.stat().st_mtime, UTC))


def _evidence(result: TrialResult, paths: TrialPaths) -> Evidence:
    rewards = result.verifier_result.rewards if result.verifier_result else None
    exception = result.exception_info
    message = exception.exception_message if exception else ""
    if exception and exception.exception_type == "RewardFileNotFoundError" and paths.test_stdout_path.exists():
        message = "the verifier ended with: " + paths.test_stdout_path.read_text(errors="replace")[-300:]
    return Evidence(
        reward=(rewards or {}).get("reward"),
        exception=exception.exception_type if exception else None,
        message=message,
        # Harbor's oracle writes this file, and raises nothing, when the solution's script fails.
        baseline_failed=result.agent_info.name == "oracle" and (paths.agent_dir / "exit-code.txt").exists(),
    )


def _record_result(slot: Slot, attempt: int, result: TrialResult) -> Trial:
    timing = result.agent_execution
    seconds = None
    if timing and timing.started_at and timing.finished_at:
        seconds = round(max(0, (timing.finished_at - timing.started_at).total_seconds()), 3)
    evidence = _evidence(result, TrialPaths(slot.folder(attempt)))
    return _record(slot, attempt, evidence, result.started_at or now(), seconds)


def _record(
    slot: Slot, attempt: int, evidence: Evidence, started_at: datetime, agent_seconds: float | None = None
) -> Trial:
    outcome = judge(evidence)
    trial = Trial(
        trial_id=slot.trial_id(attempt),
        run_id=slot.run_id,
        task_id=slot.task.task_id,
        task_digest=slot.task.task_digest,
        config_id=slot.config.config_id,
        repeat=slot.repeat,
        attempt=attempt,
        outcome=outcome,
        reward=evidence.reward if outcome.is_scored else None,
        error=evidence.error,
        # A baseline calls no model, so its cost is known.
        cost_usd=0.0 if slot.config.is_baseline else None,
        agent_seconds=agent_seconds,
        started_at=started_at,
    )
    store.write(slot.workspace, trial)
    return trial
