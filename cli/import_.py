"""The `import` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.schemas.errors import OwnbenchError

MAX_PROBLEMS_NAMED = 20


def import_(
    path: Annotated[
        Path, typer.Argument(help="A CSV or Parquet table of trials, or a folder of Harbor jobs or tasks.")
    ],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Bring in trials or tasks that you already have. What is there already is left as it is."""
    from ownbench.tasks.importing import import_path

    report = import_path(workspace, path)
    if as_json:
        output.document(asdict(report))
    else:
        output.say(
            f"Imported {report.imported:,} {report.kind}; {report.already_there:,} were there already, and "
            f"{len(report.unreadable):,} could not be read."
        )
    for note in report.notes:
        output.remark(note, "dim")
    _warn_of(report.warnings)
    _warn_of([f"{cell}, which is not valid there; the row is kept without it." for cell in report.bad_cells])
    _warn_of([f"left out {problem}" for problem in report.unreadable])
    if not (report.imported or report.already_there):
        raise OwnbenchError(f"none of the {report.kind} in {path} could be read.", "fix what is named above")
    if report.kind == "tasks":
        output.next_step("`ownbench tasks` lists them, and `ownbench build` validates them in Docker.")
    else:
        output.next_step("`ownbench results` ranks the configs.")


def _warn_of(problems: list[str]) -> None:
    for problem in problems[:MAX_PROBLEMS_NAMED]:
        output.warn(problem)
    if len(problems) > MAX_PROBLEMS_NAMED:
        output.warn(f"and {len(problems) - MAX_PROBLEMS_NAMED:,} more, which --json names.")
