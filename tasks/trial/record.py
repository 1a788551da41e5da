"""Writes the record of one attempt at a trial, from the files that the attempt left in its folder."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harbor.models.trial.paths import TrialPaths
from harbor.models.trial.result import TrialResult
from pydantic import ValidationError

from ownbench.schemas.records import Outcome, Trial, now
from ownbench.tasks.trial.evidence import collect_evidence
from ownbench.tasks.trial.git_remote import has_pushed
from ownbench.tasks.trial.observations import Observations
from ownbench.tasks.trial.outcome import Evidence, outcome_of
from ownbench.tasks.trial.spec import TrialSpec
from ownbench.tasks.trial.usage import usage_of
from ownbench.warehouse import store
from ownbench.warehouse.store.run_files import JOURNAL
from ownbench.warehouse.workspace import UNFINISHED

WAITED = "waited-seconds.txt"
STOPPED = Evidence(exception="CancelledError", message="the run was stopped")


def record_result(spec: TrialSpec, attempt: int, result: TrialResult) -> Trial:
    """Records an attempt that Harbor finished. Time spent waiting for the budget is not counted as the agent's."""
    folder, timing, seconds = spec.folder(attempt), result.agent_execution, None
    if timing and timing.started_at and timing.finished_at:
        elapsed = (timing.finished_at - timing.started_at).total_seconds()
        seconds = round(max(0, elapsed - (_waited_seconds(folder) or 0)), 3)
    return record_attempt(spec, attempt, collect_evidence(spec, folder, result), result.started_at or now(), seconds)


def record_interrupted_attempts(spec: TrialSpec) -> None:
    """Records the attempts that a killed run left without a record.

    An attempt that Harbor had scored keeps its score, and any other is recorded as cancelled.
    """
    for attempt in spec.attempts():
        paths = TrialPaths(spec.folder(attempt))
        if spec.record(attempt).exists():
            continue
        for unfinished in paths.trial_dir.glob(UNFINISHED):
            unfinished.unlink()
        try:
            result = TrialResult.model_validate_json(paths.result_path.read_bytes())
        except (FileNotFoundError, ValidationError):
            result = None
        if result and outcome_of(collect_evidence(spec, paths.trial_dir, result)).is_scored:
            record_result(spec, attempt, result)
        else:
            record_attempt(spec, attempt, STOPPED, datetime.fromtimestamp(paths.trial_dir.stat().st_mtime, UTC))


def record_attempt(
    spec: TrialSpec, attempt: int, evidence: Evidence, started_at: datetime, agent_seconds: float | None = None
) -> Trial:
    """Decides an attempt's outcome from the evidence, adds its cost, and stores the record."""
    outcome, folder = outcome_of(evidence), spec.folder(attempt)
    calls = store.Reader(spec.workspace).read_journal(folder / JOURNAL)
    # With no model there is nothing to pay for.
    usage = usage_of(list(calls.values())) if spec.config.model else {"cost_usd": 0.0, "known_cost_usd": 0.0}
    trial = Trial(
        trial_id=spec.trial_id(attempt),
        run_id=spec.run_id,
        task_id=spec.task.task_id,
        task_digest=spec.task.task_digest,
        config_id=spec.config.config_id,
        repeat=spec.repeat,
        attempt=attempt,
        outcome=outcome,
        reward=evidence.reward if outcome.is_scored else None,
        error=evidence.error,
        agent_seconds=agent_seconds,
        waited_seconds=_waited_seconds(folder),
        started_at=started_at,
        hack_evidence=evidence.hacks,
        outcome_if_honest=outcome_of(replace(evidence, hacks=())) if outcome is Outcome.HACK else None,
        **usage | _push_fields(folder),
    )
    store.write(spec.workspace, trial)
    return trial


def _waited_seconds(folder: Path) -> float | None:
    return float((folder / WAITED).read_bytes()) if (folder / WAITED).is_file() else None


def _push_fields(folder: Path) -> dict[str, Any]:
    if (observations := Observations.of(folder)) is None:
        return {}
    pushes = observations.pushes
    return {
        "pushed": has_pushed(folder),
        "push_seconds": round(sum(push.seconds or 0 for push in pushes), 3) if pushes else None,
        "push_error": next((push.error for push in reversed(pushes) if push.error), None),
    }
