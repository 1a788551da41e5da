"""Read-only questions to an up-to-date database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from ownbench.schemas.errors import UsageError
from ownbench.warehouse.load import load, open_database
from ownbench.warehouse.workspace import Workspace

type Row = dict[str, Any]


@contextmanager
def connect(workspace: Workspace) -> Iterator[duckdb.DuckDBPyConnection]:
    load(workspace)
    try:
        database = open_database(workspace)
    except duckdb.IOException:  # another process has just swapped in a newer generation
        database = open_database(workspace)
    with database:
        database.execute("SET timezone = 'UTC'")
        yield database


def rows(database: duckdb.DuckDBPyConnection, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
    result = database.execute(sql, parameters)
    columns = [column[0] for column in result.description]
    return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]


def standings(
    database: duckdb.DuckDBPyConnection, run_ids: Sequence[str] = (), *, errors_as_failures: bool = False
) -> list[Row]:
    """The leaderboard, over the runs named or else over each config's latest."""
    known = [row["run_id"] for row in rows(database, "SELECT run_id FROM runs ORDER BY started_at DESC")]
    if unknown := [run_id for run_id in run_ids if run_id not in known]:
        fix = f"the latest runs are {', '.join(known[:3])}" if known else "start one with `ownbench run`"
        raise UsageError(f"there is no run {unknown[0]}.", fix)
    return rows(
        database, "SELECT * EXCLUDE task_ids FROM standings(?::VARCHAR[], ?)", [list(run_ids), errors_as_failures]
    )


def coverage(database: duckdb.DuckDBPyConnection, repos: Sequence[str]) -> list[Row]:
    return rows(database, "FROM coverage WHERE list_contains(?::VARCHAR[], repo)", [list(repos)])


def funnel(database: duckdb.DuckDBPyConnection, repos: Sequence[str]) -> list[Row]:
    return rows(database, "FROM funnel WHERE list_contains(?::VARCHAR[], repo)", [list(repos)])
