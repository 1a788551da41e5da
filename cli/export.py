"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from ownbench.api.reading import connected
from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.warehouse.export import Format, export_tables
from ownbench.warehouse.workspace import Workspace


def export(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TABLE]...", help="What to export. By default all tables, or `trials` if --out is a file."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder, .csv file or .parquet file to write.")] = Path(
        "ownbench-export"
    ),
    file_format: Annotated[
        Format | None,
        typer.Option(
            "--format", case_sensitive=False, help="The file format when --out is a folder. By default parquet."
        ),
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write tables and views as Parquet or CSV."""
    with connected(Workspace.open(workspace)) as database:
        written = export_tables(database, names or (), out, file_format)
    if as_json:
        output.document(written)
    else:
        output.table(["table", "rows", "file"], ([row["table"], row["rows"], row["file"]] for row in written))
    output.next_step("`ownbench import` loads the exported trials into another workspace.")
