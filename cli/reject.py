"""The `reject` command."""

from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.checks import checked_reason
from ownbench.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from ownbench.schemas.records import Status
from ownbench.tasks.curation.decisions import decide
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.workspace import Workspace


def reject(
    task_ids: Annotated[list[str], typer.Argument(metavar="TASK...", help="The ids of the tasks to reject.")],
    reason: Annotated[str, typer.Option(help="Why the tasks are rejected. It is stored with the decision.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Reject tasks. They are left out of the dataset, later runs and the results. Their trial records are kept."""
    reason = checked_reason(reason, "the tests need a private name")
    decide(Workspace.open(workspace), task_ids, Status.REJECTED, reason)
    output.say(f"Rejected {counted(len(set(task_ids)), 'task')}.")
    output.next_step(f"`ownbench tasks` lists all tasks, and `ownbench approve {task_ids[0]}` undoes this.")
