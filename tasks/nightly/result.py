"""Collects a night's verdicts, alarms and notes into its record."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum

from ownbench.schemas.errors import BudgetSpentError, OwnbenchError, RunCutShortError
from ownbench.schemas.nights import Alarm, AlarmKind, Night
from ownbench.schemas.records import Manifest, ShadowPush, ShadowStatus, Status, TaskRef, now
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.nightly.alarms import detect_alarms
from ownbench.tasks.nightly.reference_window import series_of
from ownbench.tasks.nightly.task_check import Unrunnable, describe
from ownbench.warehouse.analysis.format import counted, regrade_advice, some
from ownbench.warehouse.store import Reader
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


class FailedStep(StrEnum):
    """Opens the alarm that is raised when a step of the night fails."""

    BUILD = "No task was built from {repo}"
    CHECK = "The tasks' references were not checked"
    REPORT = "The report was not written"
    CLEAN = "The workspace was not cleaned"


@dataclass
class NightLog:
    """Collects the events of a night that no stored record shows. `run` is set once the night's run has ended."""

    run: Manifest | None = None
    alarms: list[Alarm] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    started_at: datetime = field(default_factory=now)

    @contextlib.contextmanager
    def catching(self, what_failed: str, errors: type[Exception] = Exception) -> Iterator[None]:
        """Turns an error in the block into an alarm, so that the night goes on."""
        try:
            yield
        except errors as error:
            self.alarms.append(_failure(what_failed, error))

    def add_build(self, build: BuildRequest, built: int) -> None:
        if (since := build.selection.since) and built >= (limit := build.selection.limit or 0):
            self.notes.append(
                f"{build.repos[0]} has reached `max_new`, so some of its pull requests may have been skipped; "
                f"`ownbench build --since {since} --limit {10 * limit}` examines them."
            )

    def add_skipped(self, problems: Iterable[Unrunnable]) -> None:
        for problem in problems:
            detail = f"{describe(problem)} If this keeps happening, build the task again or reject it."
            self.alarms.append(Alarm(kind=AlarmKind.FAILURE, detail=detail))

    def add_nothing_to_run(self, skipped: Collection[TaskRef]) -> None:
        if not skipped:  # each skipped task has an alarm already
            detail = "Nothing was run, since no task is approved. `ownbench tasks` lists the tasks."
            self.alarms.append(Alarm(kind=AlarmKind.NO_TASKS, detail=detail))

    def add_earlier_run(self, run: Manifest) -> None:
        self.run = run
        self.notes.append("These results belong to an earlier night, which was stopped before it could report them.")

    def add_cut_short(self, error: RunCutShortError) -> None:
        kind = AlarmKind.BUDGET if isinstance(error, BudgetSpentError) else AlarmKind.FAILURE
        detail = f"The run was cut short, so a regression is harder to detect: {error.cause}"
        self.alarms.append(Alarm(kind=kind, detail=detail))


def _failure(what_failed: str, error: Exception) -> Alarm:
    # Alarms are sent out, and the text of an error that ownbench did not write could hold a secret.
    cause = f"{error.cause} Fix: {error.fix}." if isinstance(error, OwnbenchError) else f"{type(error).__name__}."
    return Alarm(kind=AlarmKind.FAILURE, detail=f"{what_failed}: {cause}")


def unstarted_night(error: OwnbenchError) -> Night:
    return Night(run_id=None, alarms=(_failure("The night did not start", error),))


def stopped_night(workspace: Workspace, log: NightLog, error: Exception) -> Night:
    """Builds the record of a night that an error ended. It names no run, so the next night can resume the run."""
    return night_of(workspace, replace(log, run=None, alarms=[*log.alarms, _failure("The night stopped", error)]), None)


def with_failed_channels(night: Night, channels: Sequence[str]) -> Night:
    detail = f"The notification could not be sent to {some(channels, len(channels))}."
    return night.with_alarms(Alarm(kind=AlarmKind.FAILURE, detail=detail)) if channels else night


def night_of(workspace: Workspace, log: NightLog, pinned: str | None) -> Night:
    """Builds a night's record. News is read from the records since the last night, so that a kill loses none."""
    reader, run = Reader(workspace), log.run
    catalog = Catalog.read(reader)
    last_night = max((night.recorded_at for night in reader.read_log(Night)), default=None)
    since = last_night or datetime.min.replace(tzinfo=UTC)
    configs, alarms = detect_alarms(series_of(workspace, run, pinned)) if run else ([], [])
    outdated = catalog.outdated(run.tasks if run else ())
    return Night(
        run_id=run.run_id if run else None,
        configs=tuple(configs),
        alarms=(*alarms, *log.alarms, *_retirements(catalog, since), *_shadow_failures(reader, since)),
        new_tasks=_new_tasks(catalog, last_night or log.started_at),
        waiting_tasks=len(catalog.tasks(Status.PENDING)),
        notes=(*log.notes, *([regrade_advice(outdated)] if outdated else [])),
    )


def _new_tasks(catalog: Catalog, since: datetime) -> tuple[str, ...]:
    """Returns the ids of the valid tasks that had no valid version at the given time."""
    known = {
        task.task_id
        for task, version in catalog.versions.items()
        if version.recorded_at <= since and catalog.status(task) is not Status.INVALID
    }
    return tuple(task.task_id for task in catalog.tasks(Status.PENDING, Status.APPROVED) if task.task_id not in known)


def _retirements(catalog: Catalog, since: datetime) -> Iterator[Alarm]:
    for task in catalog.tasks(Status.RETIRED):
        if (retirement := catalog.retirement(task.ref)) and retirement.recorded_at > since:
            yield Alarm(kind=AlarmKind.RETIRED, detail=str(describe(retirement)))


def _shadow_failures(reader: Reader, since: datetime) -> Iterator[Alarm]:
    latest = {push.trial_id: push for push in reader.read_log(ShadowPush) if push.recorded_at > since}
    if failed := [push for push in latest.values() if push.status is not ShadowStatus.PUSHED]:
        share = f"{len(failed)} of {counted(len(latest), 'shadow push', 'shadow pushes')}"
        detail = f"{share} to {failed[-1].remote} failed, which changes no score. Git reported: {failed[-1].error}"
        yield Alarm(kind=AlarmKind.SHADOW_PUSH, detail=detail)
