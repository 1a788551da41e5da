"""The `import` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.schemas.errors import OwnbenchError
from ownbench.warehouse.analysis.format import counted

MAX_PROBLEMS_NAMED = 20


def import_(
    path: Annotated[
        Path, typer.Argument(help="A CSV or Parquet table of trials, or a folder of Harbor jobs or tasks.")
    ],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Import trials or tasks that you already have. Anything already in the workspace is left unchanged."""
    from ownbench.tasks.importing import import_path

    report = import_path(workspace, path)
    if as_json:
        output.document(asdict(report))
    else:
        noun = report.kind.removesuffix("s")
        output.say(f"Imported {counted(report.imported, noun)}.")
        if report.already_there:
            output.say(f"Skipped {counted(report.already_there, noun)} that the workspace already has.")
        if report.unreadable:
            output.say(f"Left out {counted(len(report.unreadable), noun)} that could not be read.")
    for note in report.notes:
        output.remark(note, "dim")
    _print_problems(report.warnings)
    _print_problems([f"{cell}, which is not valid. The row is kept without that value." for cell in report.bad_cells])
    _print_problems([f"left out {problem}" for problem in report.unreadable])
    if not (report.imported or report.already_there):
        raise OwnbenchError(f"none of the {report.kind} in {path} could be read.", "fix the problems listed above")
    if report.kind == "tasks":
        output.next_step("`ownbench tasks` lists the tasks, and `ownbench build` validates them in Docker.")
    else:
        output.next_step("`ownbench results` ranks the configs.")


def _print_problems(problems: list[str]) -> None:
    for problem in problems[:MAX_PROBLEMS_NAMED]:
        output.warn(problem)
    if len(problems) > MAX_PROBLEMS_NAMED:
        output.warn(f"and {len(problems) - MAX_PROBLEMS_NAMED:,} more, which --json lists.")
