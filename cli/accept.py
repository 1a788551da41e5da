"""Defines the `accept` command, which makes a night that raised an alarm a reference run."""

from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from ownbench.tasks.runtime.text import without_surrogates
from ownbench.warehouse.workspace import Workspace


def accept(
    run_id: Annotated[
        str | None, typer.Argument(metavar="RUN", help="The night's run. By default the latest one with an alarm.")
    ] = None,
    config: Annotated[list[str] | None, typer.Option(help="Accept the night for this config only.")] = None,
    false_alarm: Annotated[
        bool, typer.Option("--false-alarm", help="Keep the earlier reference runs too, as nothing had changed.")
    ] = False,
    reason: Annotated[str | None, typer.Option(help="Why you accept the night, for the record.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Accept a night that raised an alarm as a reference run, so that later nights are tested against it."""
    from ownbench.tasks.nightly import reference_window

    opened, reason = Workspace.open(workspace), reason and without_surrogates(reason)
    level = "" if false_alarm else ", and sets the new normal level for whatever raised the alarm"
    for found in reference_window.accept(opened, run_id, config or (), is_new_level=not false_alarm, reason=reason):
        output.say(f"{found.run_id} is now a reference run for {found.name}{level}.")
    if pinned := opened.settings().nightly.baseline_run:
        output.warn(f"while `baseline_run` is set, nights are tested against {pinned} alone.")
    output.next_step("`ownbench sql 'FROM alarms'` lists the alarms, and shows which were accepted.")
