"""The commands that read the warehouse: `results`, `sql` and `load`."""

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


def results(
    run: Annotated[list[str] | None, typer.Option(help="A run to use. By default each config's latest.")] = None,
    errors_as_failures: Annotated[
        bool, typer.Option("--errors-as-failures", help="Score a repeat that only met environment errors as 0.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Print each config's accuracy, with both intervals, and its cost per task."""
    if print_standings(Workspace.open(workspace), run or (), errors_as_failures=errors_as_failures, as_json=as_json):
        output.next_step("`ownbench sql 'FROM task_results'` breaks this down by task.")
    else:
        output.next_step("there are no trials yet; `ownbench run` makes some.")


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
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Recreate it even if no record has changed.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Check the records and load them into the warehouse."""
    opened = Workspace.open(workspace)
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
    _print_coverage(coverage, as_json=as_json)


def _print_coverage(coverage: Sequence[Row], *, as_json: bool) -> None:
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


def print_standings(
    workspace: Workspace, run_ids: Sequence[str], *, errors_as_failures: bool = False, as_json: bool = False
) -> list[Row]:
    with query.connect(workspace) as database:
        standings = query.standings(database, run_ids, errors_as_failures=errors_as_failures)
        unfinished = [row["run_id"] for row in query.rows(database, "FROM runs WHERE finished_at IS NULL")]
        if as_json:
            output.document(standings)
        elif standings:
            _print_leaderboard(standings)
        coverage = query.coverage_of_standings(database, run_ids, errors_as_failures=errors_as_failures)
        _print_coverage(coverage, as_json=as_json)
        warn_of_bad_records(database)
    for run_id in sorted({*run_ids, *(row["run_id"] for row in standings)}.intersection(unfinished)):
        output.warn(f"run {run_id} is unfinished; `ownbench run --resume {run_id}` completes it.")
    if sum(bool(row["tasks"]) for row in standings) > 1 and not standings[0]["on_common_tasks"]:
        output.warn("these configs have no task in common, so each is scored on its own: do not compare them.")
    elif uneven := [f"{row['name']} ({row['tasks_left_out']})" for row in standings if row["tasks_left_out"]]:
        output.warn(
            f"only the latest versions of tasks that every config was scored on count. Left out: {', '.join(uneven)}."
        )
    return standings


def _print_leaderboard(standings: list[Row]) -> None:
    output.heading("Accuracy")
    output.table(
        [
            "config",
            "sandbox",
            "accuracy",
            "rerun",
            "task interval",
            "tasks",
            "trials",
            "hacks",
            "env errors",
            "cost/task",
        ],
        (
            [
                row["name"],
                row["sandbox"],
                _percent(row["accuracy"]),
                "-" if row["rerun_margin"] is None else f"±{100 * row['rerun_margin']:.1f}",
                "-" if row["accuracy"] is None else f"{_percent(row['task_low'])} to {_percent(row['task_high'])}",
                row["tasks"],
                row["trials"],
                round((row["hack_rate"] or 0) * row["trials"]),
                row["env_errors"],
                _cost(row),
            ]
            for row in standings
        ),
    )
    output.say("\nrerun: how many points it may move on the same tasks again (95%).", "dim")
    output.say("task interval: where it may lie on other pull requests like these (95%).", "dim")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _cost(row: Row) -> str:
    cost = row["cost_per_task_usd"]
    if cost is None:
        return "unknown"
    known_for = "" if row["cost_coverage"] == 1 else f" (known for {row['cost_coverage']:.0%})"
    return f"${cost:.{4 if 0 < cost < 0.1 else 2}f}{known_for}"


def warn_of_bad_records(database: duckdb.DuckDBPyConnection) -> None:
    if bad := query.rows(database, "SELECT record FROM set_aside"):
        output.warn(f"{len(bad)} bad record(s) are left out, such as {bad[0]['record']}; `ownbench load` names them.")
