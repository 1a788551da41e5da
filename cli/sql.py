"""The `sql` command."""

from typing import Annotated

import duckdb
import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.cli.summaries import warn_of_bad_records
from ownbench.schemas.errors import UsageError
from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace


def sql(
    statement: Annotated[str, typer.Argument(metavar="QUERY", help="The query to run, in DuckDB's SQL dialect.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Run a read-only SQL query on the warehouse."""
    with query.connect(Workspace.open(workspace)) as database:
        try:
            relation = database.sql(statement)
            # Selecting again renames columns that share a name, as they can after a join.
            relation = None if relation is None else relation.select("*")
            columns, rows = ([], []) if relation is None else (relation.columns, relation.fetchall())
        except duckdb.Error as error:
            raise UsageError(
                str(error).strip(),
                "correct the query, which may only read; `ownbench sql 'SHOW TABLES'` lists the tables",
            ) from error
        warn_of_bad_records(database)
    if as_json:
        output.document([dict(zip(columns, row, strict=True)) for row in rows])
    elif columns:
        output.table(columns, (["NULL" if value is None else value for value in row] for row in rows))
    output.next_step("`ownbench sql 'SHOW TABLES'` lists the tables and views, and `DESCRIBE name` lists columns.")
