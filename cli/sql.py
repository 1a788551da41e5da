"""The `sql` command."""

from typing import Annotated

import typer

from ownbench.api.reading import queried
from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.warehouse.workspace import Workspace


def sql(
    statement: Annotated[str, typer.Argument(metavar="QUERY", help="The query to run, in DuckDB's SQL dialect.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Run a read-only SQL query on the warehouse."""
    with queried(Workspace.open(workspace), statement) as relation:
        columns, rows = ([], []) if relation is None else (relation.columns, relation.fetchall())
    if as_json:
        output.document([dict(zip(columns, row, strict=True)) for row in rows])
    elif columns:
        output.table(columns, (["NULL" if value is None else value for value in row] for row in rows))
    output.next_step("`ownbench sql 'SHOW TABLES'` lists the tables and views, and `DESCRIBE name` lists columns.")
