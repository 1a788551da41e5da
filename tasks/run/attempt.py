"""One attempt, and its record."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harbor.models.trial.paths import TrialPaths
from harbor.models.trial.result import TrialResult
from pydantic import ValidationError

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import Outcome, Trial, now
from ownbench.tasks.agents.baselines import BASELINE_AGENTS
from ownbench.tasks.run.context import RunContext
from ownbench.tasks.run.gateway_session import WAITED, GatewaySession
from ownbench.tasks.trial.evidence import collect_evidence
from ownbench.tasks.trial.executor import LocalExecutor
from ownbench.tasks.trial.git_remote import has_pushed
from ownbench.tasks.trial.observations import Observations
from ownbench.tasks.trial.outcome import Evidence, outcome_of
from ownbench.tasks.trial.spec import TrialSpec
from ownbench.tasks.trial.usage import usage_of
from ownbench.warehouse import store
from ownbench.warehouse.store.run_files import JOURNAL
from ownbench.warehouse.workspace import UNFINISHED

STOPPED = Evidence(exception="CancelledError", message="the run was stopped")


async def run_attempt(trial_spec: TrialSpec, context: RunContext | None = None) -> Trial:
    """A baseline needs no rig."""
    attempt = len(trial_spec.attempts()) + 1
    started_at = now()
    trial_spec.folder(attempt).mkdir(parents=True)
    try:
        result = await _perform(trial_spec, attempt, context)
    except (asyncio.CancelledError, SandboxUnavailableError):
        _record(trial_spec, attempt, STOPPED, started_at)
        raise
    except Exception as error:
        trial_spec.workspace.require_space()
        return _record(trial_spec, attempt, Evidence(exception=type(error).__name__, message=str(error)), started_at)
    if result.exception_info:
        # The attempt is left unrecorded if the disk is full, so that it does not use up a try.
        trial_spec.workspace.require_space()
    return _record_result(trial_spec, attempt, result)


async def _perform(trial_spec: TrialSpec, attempt: int, context: RunContext | None) -> TrialResult:
    executor = context.executor if context else LocalExecutor()
    if context is None or trial_spec.config.harness in BASELINE_AGENTS:
        return await executor.execute(trial_spec, attempt, None)
    gateway_session = GatewaySession(context, trial_spec, attempt)
    try:
        gateway_session.open()
        return await executor.execute(trial_spec, attempt, gateway_session)
    finally:
        await gateway_session.close()


def record_interrupted_attempts(trial_spec: TrialSpec) -> None:
    """After a kill: an attempt that Harbor had scored keeps its score, and any other is cancelled."""
    for attempt in trial_spec.attempts():
        paths = TrialPaths(trial_spec.folder(attempt))
        if trial_spec.record(attempt).exists():
            continue
        for unfinished in paths.trial_dir.glob(UNFINISHED):
            unfinished.unlink()
        try:
            result = TrialResult.model_validate_json(paths.result_path.read_bytes())
        except (FileNotFoundError, ValidationError):
            result = None
        if result and outcome_of(collect_evidence(trial_spec, paths.trial_dir, result)).is_scored:
            _record_result(trial_spec, attempt, result)
        else:
            _record(trial_spec, attempt, STOPPED, datetime.fromtimestamp(paths.trial_dir.stat().st_mtime, UTC))


def _record_result(trial_spec: TrialSpec, attempt: int, result: TrialResult) -> Trial:
    timing = result.agent_execution
    seconds = None
    if timing and timing.started_at and timing.finished_at:
        waited = _waited_seconds(trial_spec.folder(attempt)) or 0
        seconds = round(max(0, (timing.finished_at - timing.started_at).total_seconds() - waited), 3)
    return _record(
        trial_spec,
        attempt,
        collect_evidence(trial_spec, trial_spec.folder(attempt), result),
        result.started_at or now(),
        seconds,
    )


def _record(
    trial_spec: TrialSpec, attempt: int, evidence: Evidence, started_at: datetime, agent_seconds: float | None = None
) -> Trial:
    outcome, folder = outcome_of(evidence), trial_spec.folder(attempt)
    calls = store.Reader(trial_spec.workspace).read_journal(folder / JOURNAL)
    # With no model there is nothing to pay for.
    usage = usage_of(list(calls.values())) if trial_spec.config.model else {"cost_usd": 0.0, "known_cost_usd": 0.0}
    trial = Trial(
        trial_id=trial_spec.trial_id(attempt),
        run_id=trial_spec.run_id,
        task_id=trial_spec.task.task_id,
        task_digest=trial_spec.task.task_digest,
        config_id=trial_spec.config.config_id,
        repeat=trial_spec.repeat,
        attempt=attempt,
        outcome=outcome,
        reward=evidence.reward if outcome.is_scored else None,
        error=evidence.error,
        agent_seconds=agent_seconds,
        waited_seconds=_waited_seconds(folder),
        started_at=started_at,
        hack_evidence=evidence.hacks,
        outcome_if_honest=outcome_of(replace(evidence, hacks=())) if outcome is Outcome.HACK else None,
        **usage | _pushes(folder),
    )
    store.write(trial_spec.workspace, trial)
    return trial


def _waited_seconds(folder: Path) -> float | None:
    return float((folder / WAITED).read_bytes()) if (folder / WAITED).is_file() else None


def _pushes(folder: Path) -> dict[str, Any]:
    if (observations := Observations.of(folder)) is None:
        return {}
    errors = [push.error for push in observations.pushes if push.error]
    return {
        "pushed": has_pushed(folder),
        "push_seconds": round(sum(push.seconds or 0 for push in observations.pushes), 3)
        if observations.pushes
        else None,
        "push_error": errors[-1] if errors else None,
    }
