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
from ownbench.tasks.run.gateway_session import WAITED, Desk
from ownbench.tasks.trial.evidence import gather
from ownbench.tasks.agents.baselines import HARNESSES
from ownbench.tasks.trial.outcome import Evidence, judge
from ownbench.tasks.trial.git_remote import has_pushed
from ownbench.tasks.run.context import Rig
from ownbench.tasks.trial.spec import Slot
from ownbench.tasks.trial.usage import usage_of
from ownbench.tasks.trial.executor import HERE
from ownbench.tasks.trial.observations import Witness
from ownbench.warehouse import store
from ownbench.warehouse.store.run_files import JOURNAL
from ownbench.warehouse.workspace import UNFINISHED

STOPPED = Evidence(exception="CancelledError", message="the run was stopped")


async def run_attempt(slot: Slot, rig: Rig | None = None) -> Trial:
    """A baseline needs no rig."""
    attempt = len(slot.attempts()) + 1
    started_at = now()
    slot.folder(attempt).mkdir(parents=True)
    try:
        result = await _perform(slot, attempt, rig)
    except (asyncio.CancelledError, SandboxUnavailableError):
        _record(slot, attempt, STOPPED, started_at)
        raise
    except Exception as error:
        slot.workspace.require_space()
        return _record(slot, attempt, Evidence(exception=type(error).__name__, message=str(error)), started_at)
    if result.exception_info:
        # The attempt is left unrecorded if the disk is full, so that it does not use up a try.
        slot.workspace.require_space()
    return _record_result(slot, attempt, result)


async def _perform(slot: Slot, attempt: int, rig: Rig | None) -> TrialResult:
    venue = rig.venue if rig else HERE
    if rig is None or slot.config.harness in HARNESSES:
        return await venue.perform(slot, attempt, None)
    desk = Desk(rig, slot, attempt)
    try:
        desk.open()
        return await venue.perform(slot, attempt, desk)
    finally:
        await desk.close()


def record_interrupted_attempts(slot: Slot) -> None:
    """After a kill: an attempt that Harbor had scored keeps its score, and any other is cancelled."""
    for attempt in slot.attempts():
        paths = TrialPaths(slot.folder(attempt))
        if slot.record(attempt).exists():
            continue
        for unfinished in paths.trial_dir.glob(UNFINISHED):
            unfinished.unlink()
        try:
            result = TrialResult.model_validate_json(paths.result_path.read_bytes())
        except (FileNotFoundError, ValidationError):
            result = None
        if result and judge(gather(slot, paths.trial_dir, result)).is_scored:
            _record_result(slot, attempt, result)
        else:
            _record(slot, attempt, STOPPED, datetime.fromtimestamp(paths.trial_dir.stat().st_mtime, UTC))


def _record_result(slot: Slot, attempt: int, result: TrialResult) -> Trial:
    timing = result.agent_execution
    seconds = None
    if timing and timing.started_at and timing.finished_at:
        waited = _waited_seconds(slot.folder(attempt)) or 0
        seconds = round(max(0, (timing.finished_at - timing.started_at).total_seconds() - waited), 3)
    return _record(slot, attempt, gather(slot, slot.folder(attempt), result), result.started_at or now(), seconds)


def _record(
    slot: Slot, attempt: int, evidence: Evidence, started_at: datetime, agent_seconds: float | None = None
) -> Trial:
    outcome, folder = judge(evidence), slot.folder(attempt)
    calls = store.Reader(slot.workspace).read_journal(folder / JOURNAL)
    # With no model there is nothing to pay for.
    usage = usage_of(list(calls.values())) if slot.config.model else {"cost_usd": 0.0, "known_cost_usd": 0.0}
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
        agent_seconds=agent_seconds,
        waited_seconds=_waited_seconds(folder),
        started_at=started_at,
        hack_evidence=evidence.hacks,
        outcome_if_honest=judge(replace(evidence, hacks=())) if outcome is Outcome.HACK else None,
        **usage | _pushes(folder),
    )
    store.write(slot.workspace, trial)
    return trial


def _waited_seconds(folder: Path) -> float | None:
    return float((folder / WAITED).read_bytes()) if (folder / WAITED).is_file() else None


def _pushes(folder: Path) -> dict[str, Any]:
    if (witness := Witness.of(folder)) is None:
        return {}
    errors = [push.error for push in witness.pushes if push.error]
    return {
        "pushed": has_pushed(folder),
        "push_seconds": round(sum(push.seconds or 0 for push in witness.pushes), 3) if witness.pushes else None,
        "push_error": errors[-1] if errors else None,
    }
