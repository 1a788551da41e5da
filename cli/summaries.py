"""Prints the summaries and warnings that several commands share."""

from collections.abc import Sequence

import duckdb

from ownbench.cli import output
from ownbench.warehouse import query
from ownbench.warehouse.query import Row
from ownbench.warehouse.workspace import Workspace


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
