"""The `accept` command."""

from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import (
    DEFAULT_WORKSPACE,
    WorkspaceOption,
)
from ownbench.warehouse.workspace import Workspace


def accept(
    run_id: Annotated[
        str | None, typer.Argument(metavar="RUN", help="By default the latest night that raised an alarm.")
    ] = None,
    config: Annotated[list[str] | None, typer.Option(help="Only for this config.")] = None,
    false_alarm: Annotated[
        bool, typer.Option("--false-alarm", help="Nothing had changed, so the earlier nights stay in the baseline too.")
    ] = False,
    reason: Annotated[str | None, typer.Option(help="Why, for whoever reads the record later.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Let a night that raised an alarm into the baseline, as the level that later nights are tested against."""
    from ownbench.tasks.nightly import reference_window

    opened, reason = Workspace.open(workspace), reason and reason.encode(errors="replace").decode()
    level = "" if false_alarm else ", as the new level of what raised the alarm"
    for found in reference_window.accept(opened, run_id, config or (), is_new_level=not false_alarm, reason=reason):
        output.say(f"The baseline of {found.name} now holds {found.run_id}{level}.")
    if pinned := opened.settings().nightly.baseline_run:
        output.warn(f"while `baseline_run` is set, nights are tested against {pinned} alone.")
    output.next_step("nothing; `ownbench sql 'FROM alarms'` shows the record.")
