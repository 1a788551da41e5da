"""The `doctor` command."""

from dataclasses import asdict

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption


def doctor(as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Check that everything ownbench needs is in place, and say how to fix what is not."""
    from ownbench.tasks.admin.doctor import run_checks

    checks = list(run_checks(workspace))
    if as_json:
        output.document([asdict(result) for result in checks])
    for result in () if as_json else checks:
        mark, style = ("ok", "") if result.ok else ("FAILED", "red") if result.required else ("note", "yellow")
        output.say(f"{mark:<7}{result.check}: {result.detail}", style)
        if result.fix:
            output.say(f"       fix: {result.fix}")
    if any(result.required and not result.ok for result in checks):
        output.next_step("fix what failed, and run `ownbench doctor` again.")
        raise typer.Exit(1)
    output.next_step("`ownbench try` runs the whole pipeline, and `ownbench build` makes tasks.")
