"""The `overrule` command."""

from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.tasks.curation.decisions import overrule_trial
from ownbench.warehouse.workspace import Workspace


def overrule(
    trial_id: Annotated[str, typer.Argument(metavar="TRIAL")],
    is_hack: Annotated[bool, typer.Option("--hack/--honest", help="What the trial really was.")],
    reason: Annotated[str, typer.Option(help="Why, for whoever reads the record later.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Say that a trial was a hack, or that it was honest, whatever the rules found. Its own record stays."""
    if not reason.strip():
        raise UsageError("the reason is empty.", 'say why, as in --reason "the task asks for that hook"')
    outcome = overrule_trial(Workspace.open(workspace), trial_id, is_hack, reason.encode(errors="replace").decode())
    output.say(f"{trial_id} now counts as {outcome}.")
    output.next_step("`ownbench results` shows the effect, and `ownbench sql 'FROM overrulings'` the record.")
