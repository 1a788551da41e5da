"""The commands that read the warehouse: `sql` and `load`."""

from collections.abc import Sequence
from typing import Annotated

import duckdb
import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.warehouse import query
from ownbench.warehouse.load import load as load_records
from ownbench.warehouse.query import Row
from ownbench.warehouse.workspace import Workspace


def sql(
    statement: Annotated[str, typer.Argument(metavar="QUERY", help="In DuckDB's SQL.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Query the warehouse, read-only."""
    with query.connect(Workspace.open(workspace)) as database:
        try:
            relation = database.sql(statement)
            # Selecting again gives columns of one name, as from a join, distinct names.
            relation = None if relation is None else relation.select("*")
            columns, rows = ([], []) if relation is None else (relation.columns, relation.fetchall())
        except duckdb.Error as error:
            raise UsageError(
                str(error).strip(), "the warehouse is read-only; `ownbench sql 'SHOW TABLES'` lists what it holds"
            ) from error
        warn_of_bad_records(database)
    if as_json:
        output.document([dict(zip(columns, row, strict=True)) for row in rows])
    elif columns:
        output.table(columns, (["NULL" if value is None else value for value in row] for row in rows))
    output.next_step("`ownbench sql 'SHOW TABLES'` lists the tables and views, and `DESCRIBE name` their columns.")


def load(
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Recreate it from the records alone.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Check the records and load them into the warehouse."""
    from ownbench.warehouse.load.compaction import compact_runs

    opened = Workspace.open(workspace)
    compact_runs(opened, afresh=rebuild)
    loaded = load_records(opened, rebuild=rebuild)
    with query.connect(opened) as database:
        counts = {
            table: query.rows(database, f"SELECT count(*) AS n FROM {table}")[0]["n"]
            for table in ("candidates", "tasks", "runs", "trials")
        }
        set_aside = query.rows(database, "FROM set_aside")
    if as_json:
        output.document({"loaded": loaded, "rows": counts, "set_aside": set_aside})
    else:
        tally = ", ".join(f"{table}: {count}" for table, count in counts.items())
        output.say(f"{opened.database} {'is loaded' if loaded else 'was up to date'} ({tally}).")
    for bad in set_aside:
        output.warn(f"set aside {bad['record']}: {bad['problem']}")
    mend = "restore or remove the files named above, and load again; until then " if set_aside else ""
    output.next_step(f"{mend}`ownbench results` prints the leaderboard.")


def print_funnel(workspace: Workspace, repos: Sequence[str], *, as_json: bool = False) -> None:
    with query.connect(workspace) as database:
        funnel, coverage = query.funnel(database, repos), query.coverage(database, repos)
    if as_json:
        output.document(funnel)
    else:
        output.heading("Where the examined pull requests ended")
        output.table(["repo", "count", "fate"], ([row["repo"], row["candidates"], row["reason"]] for row in funnel))
    print_coverage(coverage, as_json=as_json)


def print_coverage(coverage: Sequence[Row], *, as_json: bool) -> None:
    lines = []
    for row in coverage:
        whole = f", and {row['share_of_merged']:.1%} of all {row['merged_prs']} merged" if row["merged_prs"] else ""
        lines.append(
            f"{row['repo']}: {row['tasks']} task(s) stand for {row['share_of_examined']:.0%} of the "
            f"{row['examined_prs']} pull requests examined ({row['first_merged_at']:%Y-%m-%d} to "
            f"{row['last_merged_at']:%Y-%m-%d}){whole}."
        )
    if lines:
        (output.remark if as_json else output.say)("\n" + "\n".join(lines))


def warn_of_bad_records(database: duckdb.DuckDBPyConnection) -> None:
    if bad := query.rows(database, "SELECT record FROM set_aside"):
        output.warn(f"{len(bad)} bad record(s) are left out, such as {bad[0]['record']}; `ownbench load` names them.")
