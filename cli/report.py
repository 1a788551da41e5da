"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, RunsOption, StrictOption, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.warehouse.workspace import Workspace


def report(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write. By default report.html in the workspace.")
    ] = None,
    run: RunsOption = None,
    errors_as_failures: StrictOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write a report as one HTML file that opens offline.

    It includes pull request titles, test names and patches, so share it only within your team.
    """
    from ownbench.web.report import write_report

    opened = Workspace.open(workspace)
    out = out or opened.report
    if out.is_dir():
        raise UsageError(f"{out} is a folder.", f"name a file, such as {out / 'report.html'}")
    write_report(opened, out, run or (), errors_as_failures=errors_as_failures)
    output.say(f"Wrote {out} ({output.file_size(out.stat().st_size)}).")
    output.next_step("open the file in a browser. `ownbench publish` makes a site without the private text.")
