"""The trials that an answer rests on: the runs named, or else each config's latest."""

import difflib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import duckdb

from ownbench.schemas.errors import UsageError
from ownbench.warehouse.analysis.format import regrade_advice
from ownbench.warehouse.query import Row, rows

WORTH_ACTING_ON = 0.05
MAX_RUNS_NAMED = 10
_STEPS = {
    "rates": "task_rates_of($runs::VARCHAR[], $strict)",
    "common_rates": "in_common('rates')",
    "board": "standings_in('common_rates', $runs::VARCHAR[])",
    "health": "task_health_in('rates')",
}


@dataclass(frozen=True)
class Scope:
    """Its connection has `rates`, `common_rates`, `board` and `health`, which `sql/` defines."""

    database: duckdb.DuckDBPyConnection
    run_ids: tuple[str, ...] = ()
    errors_as_failures: bool = False

    @classmethod
    def of(
        cls, database: duckdb.DuckDBPyConnection, run_ids: Sequence[str] = (), *, errors_as_failures: bool = False
    ) -> "Scope":
        _require_runs(database, run_ids)
        database = database.cursor()  # with temporary tables of its own
        database.execute("SET timezone = 'UTC'")
        given = {"runs": list(run_ids), "strict": errors_as_failures}
        for name, source in _STEPS.items():
            if run_ids:
                used = {key: value for key, value in given.items() if f"${key}" in source}
                database.execute(f"CREATE TEMP TABLE {name} AS FROM {source}", used)
            else:
                database.execute(f"CREATE TEMP VIEW {name} AS FROM latest.{name}{'_strict' * errors_as_failures}")
        return cls(database, tuple(run_ids), errors_as_failures)

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        return rows(self.database, sql, parameters)

    def standings(self) -> list[Row]:
        return self.rows("SELECT * EXCLUDE task_ids FROM board")

    def coverage(self) -> list[Row]:
        ranked = "SELECT list(DISTINCT task_id) FROM common_rates"
        has_any = self.rows("SELECT 1 FROM candidates LIMIT 1")
        return self.rows(f"FROM coverage_of(({ranked})) WHERE tasks > 0") if has_any else []

    def cautions(self) -> Iterator[str]:
        """What makes any answer from these runs partial."""
        used = "(run_id IN (SELECT run_id FROM board) OR list_contains(?::VARCHAR[], run_id))"
        for run in self.rows(f"FROM runs WHERE finished_at IS NULL AND {used} ORDER BY run_id", list(self.run_ids)):
            yield f"run {run['run_id']} is unfinished; `ownbench run --resume {run['run_id']}` completes it."
        if old := self.rows(
            "SELECT DISTINCT task_id FROM rates JOIN tasks USING (task_id, task_digest) WHERE is_outdated"
        ):
            yield regrade_advice([row["task_id"] for row in old])
        split = self.rows(
            "SELECT name, list(runs.run_id ORDER BY started_at) AS ids FROM board "
            "JOIN (SELECT *, unnest(config_ids) AS config_id FROM runs) AS runs USING (config_id) "
            "WHERE imported_at IS NOT NULL AND runs.run_id NOT LIKE 'import-%' "
            "GROUP BY config_id, name HAVING count(*) > 1 ORDER BY name"
        )
        if split and not self.run_ids:
            pooled = " ".join(f"--run {shlex.quote(run_id)}" for run_id in split[0]["ids"][-MAX_RUNS_NAMED:])
            yield (
                f"{len(split)} config(s) have several imported runs, of which only the latest counts. "
                f"For {split[0]['name']}, {pooled} pools them."
            )

    def narrow(self, config_ids: Sequence[str], difficulties: Sequence[str] = ()) -> str:
        """Makes a table of these configs' rates on the tasks that they have in common, and gives its name."""
        self.database.execute(
            """
            CREATE OR REPLACE TEMP TABLE narrowed AS
            WITH chosen AS (
                SELECT rates.* FROM rates LEFT JOIN tasks USING (task_id, task_digest)
                WHERE list_contains($configs::VARCHAR[], config_id)
                    AND (len($tiers::VARCHAR[]) = 0 OR list_contains($tiers::VARCHAR[], difficulty))
            )
            FROM in_common('chosen')
            WHERE is_common AND len($configs::VARCHAR[]) = (SELECT count(DISTINCT config_id) FROM chosen)
            """,
            {"configs": list(config_ids), "tiers": list(difficulties)},
        )
        return "narrowed"

    def config(self, name: str) -> Row:
        """By its id or, where upgrades have given several configs one name, the one that ran last."""
        known = self.rows(
            "SELECT configs.*, run_id, tasks + tasks_left_out AS own_tasks, workers, trial_usd FROM board "
            "JOIN configs USING (config_id) JOIN runs USING (run_id) ORDER BY is_superseded, started_at DESC"
        )
        found = [row for row in known if name in (row["config_id"], row["name"])]
        if not found:
            close = difflib.get_close_matches(name, {row["name"] for row in known}, n=3, cutoff=0)
            fix = f"the closest are {', '.join(close)}" if close else "make some with `ownbench run`, or import some"
            raise UsageError(f"there are no results for a config `{name}`.", fix)
        if len(namesakes := [row["config_id"] for row in found if row["run_id"] == found[0]["run_id"]]) > 1:
            raise UsageError(f"several configs are named {name}.", f"give one of their ids: {', '.join(namesakes)}")
        return found[0]


def _require_runs(database: duckdb.DuckDBPyConnection, run_ids: Sequence[str]) -> None:
    known = [row["run_id"] for row in rows(database, "FROM runs ORDER BY started_at DESC")] if run_ids else []
    if unknown := [run_id for run_id in run_ids if run_id not in known]:
        fix = f"the latest runs are {', '.join(known[:3])}" if known else "start one with `ownbench run`"
        raise UsageError(f"there is no run {unknown[0]}.", fix)
