"""Which runs a config is tested against, and a person's acceptance of a night that raised an alarm."""

from collections import defaultdict
from collections.abc import Sequence

import duckdb

from ownbench.schemas.errors import UsageError
from ownbench.schemas.nights import Acceptance, AlarmKind, Night
from ownbench.schemas.records import Config, Manifest
from ownbench.tasks.nightly.alarms import ByTask, Series, TrialScore
from ownbench.warehouse import query, store
from ownbench.warehouse.load import load
from ownbench.warehouse.workspace import Workspace

NIGHTS = 7
_ATTEMPTS = """
    SELECT task_id, task_digest, score_of(outcome), cost_usd, model, answering_model
    FROM judged_trials JOIN configs USING (config_id)
    ANTI JOIN withdrawn_tasks USING (task_id, task_digest)
    WHERE name = ? AND list_contains(?::VARCHAR[], run_id) AND outcome <> 'cancelled'
"""


def reference_runs(
    name: str, nights: Sequence[Night], acceptances: Sequence[Acceptance], test: AlarmKind = AlarmKind.REGRESSION
) -> list[str]:
    """The oldest first, as both sequences are. Accepting a new price or an outage sets no new level of accuracy."""
    accepted = {found.run_id: found for found in acceptances if found.name == name}
    run_ids: list[str] = []
    for night in nights:
        acceptance = accepted.get(night.run_id or "")
        if night.run_id and name in night.measured_names and (acceptance or name not in night.alarmed_names):
            went_off = any(alarm.kind is test and alarm.name == name for alarm in night.alarms)
            is_new_level = acceptance and acceptance.is_new_level and went_off
            run_ids = [night.run_id] if is_new_level else [*run_ids, night.run_id]
    return run_ids[-NIGHTS:]


def series_of(workspace: Workspace, run: Manifest, pinned: str | None) -> list[Series]:
    from ownbench.tasks.run.manifest_diff import changes_since  # it brings Harbor, which `accept` does without

    reader = store.Reader(workspace)
    nights, acceptances = reader.read_log(Night), reader.read_log(Acceptance)
    manifests = {manifest.run_id: manifest for manifest in reader.read(Manifest).values()}

    def series(database: duckdb.DuckDBPyConnection, config: Config) -> Series:
        by_test = {
            test: [pinned] if pinned else reference_runs(config.name, nights, acceptances, test)
            for test in AlarmKind
            if test.awaits_a_person
        }
        run_ids = by_test[AlarmKind.REGRESSION]
        newest = [manifests[run_id] for run_id in run_ids[-1:] if run_id in manifests]
        return Series(
            config.name,
            config.config_id,
            tonight=_attempts(database, config.name, [run.run_id]),
            baseline=_attempts(database, config.name, run_ids),
            own_baselines={
                test: _attempts(database, config.name, own) for test, own in by_test.items() if own != run_ids
            },
            baseline_run_ids=tuple(run_ids),
            changes=changes_since(newest, run.model_copy(update={"configs": (config,)})),
        )

    with query.connect(workspace) as database:
        return [series(database, config) for config in run.configs]


def _attempts(database: duckdb.DuckDBPyConnection, name: str, run_ids: list[str]) -> ByTask:
    by_task = defaultdict(list)
    for task_id, digest, *facts in database.execute(_ATTEMPTS, [name, run_ids]).fetchall():
        by_task[task_id, digest].append(TrialScore(*facts))
    return by_task


def require_run(workspace: Workspace, pinned: str) -> None:
    with query.connect(workspace) as database:
        if not query.rows(database, "FROM runs WHERE run_id = ?", [pinned]):
            raise UsageError(
                f"there is no run {pinned} to be the baseline.", "`ownbench sql 'FROM runs'` lists the runs"
            )


def accept(
    workspace: Workspace, run_id: str | None, names: Sequence[str], *, is_new_level: bool, reason: str | None
) -> list[Acceptance]:
    """By default, the latest night that raised an alarm, for each config that it was about."""
    nights = store.Reader(workspace).read_log(Night)
    alarmed = [night for night in nights if night.alarmed_names and run_id in (None, night.run_id)]
    if not names and run_id is None:
        alarmed = alarmed[-1:]
    found: dict[str, str | None] = {name: night.run_id for night in alarmed for name in night.alarmed_names}
    if not found or (set(names) - found.keys()):
        whose = f" about {min(set(names) - found.keys())}" if names else ""
        raise UsageError(
            f"{f'the run {run_id} is not a night that' if run_id else 'no night'} has raised an alarm{whose}.",
            "`ownbench sql 'FROM alarms'` lists them",
        )
    acceptances = [
        Acceptance(run_id=str(found[name]), name=name, is_new_level=is_new_level, reason=reason)
        for name in sorted(set(names) or found)
    ]
    for acceptance in acceptances:
        store.write(workspace, acceptance)
    load(workspace)
    return acceptances
