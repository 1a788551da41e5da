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
