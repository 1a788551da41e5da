"""The `overrule` command."""

from typing import Annotated

import typer

from ownbench.api.requests import checked_reason
from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from ownbench.tasks.curation.decisions import overrule_trial
from ownbench.warehouse.workspace import Workspace


def overrule(
    trial_id: Annotated[str, typer.Argument(metavar="TRIAL", help="The id of the trial to overrule.")],
    is_hack: Annotated[bool, typer.Option("--hack/--honest", help="Whether the trial was a hack or honest work.")],
    reason: Annotated[str, typer.Option(help="Why the trial is overruled. It is stored with the decision.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Mark a trial as a hack or as honest, overriding the automatic check. The trial's original record is kept."""
    reason = checked_reason(reason, "the task asks for that hook")
    outcome = overrule_trial(Workspace.open(workspace), trial_id, is_hack, reason)
    output.say(f"{trial_id} now counts as {outcome}.")
    output.next_step("`ownbench results` shows the effect, and `ownbench sql 'FROM overrulings'` lists the decisions.")
