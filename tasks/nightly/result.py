"""Gathers all that a night has to say into its record."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.nights import Alarm, AlarmKind, Night
from ownbench.schemas.records import Manifest, ShadowPush, ShadowStatus, Status, now
from ownbench.tasks.nightly.alarms import detect_alarms
from ownbench.tasks.nightly.reference_window import series_of
from ownbench.warehouse.analysis.format import regrade_advice
from ownbench.warehouse.store import Reader
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


@dataclass
class NightLog:
    """What no record would tell."""

    run: Manifest | None = None
    """Once it has ended."""
    alarms: list[Alarm] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    started_at: datetime = field(default_factory=now)

    def fail(self, what: str, error: Exception) -> None:
        # The words of an error that is not ownbench's own may hold anything, and an alarm is sent on.
        said = f"{error.cause} Fix: {error.fix}." if isinstance(error, OwnbenchError) else f"{type(error).__name__}."
        self.alarms.append(Alarm(kind=AlarmKind.FAILURE, detail=f"{what}: {said}"))

    @contextlib.contextmanager
    def despite(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fail(what, error)


def night_of(workspace: Workspace, night_log: NightLog, pinned: str | None) -> Night:
    """What is new is read from the records since the last night, so that a kill loses none of it."""
    reader, run = Reader(workspace), night_log.run
    catalog = Catalog.read(reader)
    last_night = max((night.recorded_at for night in reader.read_log(Night)), default=None)
    since = last_night or datetime.min.replace(tzinfo=UTC)
    configs, alarms = detect_alarms(series_of(workspace, run, pinned)) if run else ([], [])
    outdated = catalog.outdated(run.tasks if run else ())
    return Night(
        run_id=run.run_id if run else None,
        configs=tuple(configs),
        alarms=(*alarms, *night_log.alarms, *_retirements(catalog, since), *_shadow_failures(reader, since)),
        new_tasks=_new_tasks(catalog, last_night or night_log.started_at),
        waiting_tasks=len(catalog.tasks(Status.PENDING)),
        notes=(*night_log.notes, *([regrade_advice(outdated)] if outdated else [])),
    )


def _new_tasks(catalog: Catalog, since: datetime) -> tuple[str, ...]:
    """The valid tasks that had no valid version before."""
    known = {
        task.task_id
        for task, version in catalog.versions.items()
        if version.recorded_at <= since and catalog.status(task) is not Status.INVALID
    }
    return tuple(task.task_id for task in catalog.tasks(Status.PENDING, Status.APPROVED) if task.task_id not in known)


def _retirements(catalog: Catalog, since: datetime) -> Iterator[Alarm]:
    for task in catalog.tasks(Status.RETIRED):
        if (retirement := catalog.retirement(task.ref)) and retirement.recorded_at > since:
            detail = f"{task.task_id} is retired, and is no longer run: {retirement.reason}."
            yield Alarm(kind=AlarmKind.RETIRED, detail=detail)


def _shadow_failures(reader: Reader, since: datetime) -> Iterator[Alarm]:
    latest = {push.trial_id: push for push in reader.read_log(ShadowPush) if push.recorded_at > since}
    if failed := [push for push in latest.values() if push.status is not ShadowStatus.PUSHED]:
        detail = (
            f"{len(failed)} of {len(latest)} shadow push(es) to {failed[-1].remote} failed, which changes no score. "
            f"Git said: {failed[-1].error}"
        )
        yield Alarm(kind=AlarmKind.SHADOW_PUSH, detail=detail)
