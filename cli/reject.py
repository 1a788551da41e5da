"""The `reject` command."""

from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Status
from ownbench.tasks.curation.decisions import decide
from ownbench.warehouse.workspace import Workspace

TaskIds = Annotated[list[str] | None, typer.Argument(metavar="TASK...", show_default=False)]


def reject(
    task_ids: Annotated[list[str], typer.Argument(metavar="TASK...")],
    reason: Annotated[str, typer.Option(help="Why, for whoever reads the record later.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Reject tasks. They leave the dataset, later runs and the results; the records of their trials stay."""
    if not reason.strip():
        raise UsageError("the reason is empty.", 'say why, as in --reason "the tests need a private name"')
    decide(Workspace.open(workspace), task_ids, Status.REJECTED, reason.encode(errors="replace").decode())
    output.say(f"Rejected {len(set(task_ids))} task(s).")
    output.next_step(f"`ownbench tasks` lists the rest, and `ownbench approve {task_ids[0]}` undoes this.")
