"""The `doctor` command."""

from dataclasses import asdict

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption


def doctor(as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Say what is missing, and how to fix it."""
    from ownbench.tasks.admin.doctor import run_checks

    findings = list(run_checks(workspace))
    if as_json:
        output.document([asdict(finding) for finding in findings])
    for finding in () if as_json else findings:
        mark, style = ("ok", "") if finding.ok else ("FAILED", "red") if finding.required else ("note", "yellow")
        output.say(f"{mark:<7}{finding.check}: {finding.detail}", style)
        if finding.fix:
            output.say(f"       fix: {finding.fix}")
    if any(finding.required and not finding.ok for finding in findings):
        output.next_step("fix what failed, and run `ownbench doctor` again.")
        raise typer.Exit(1)
    output.next_step("`ownbench try` runs the whole pipeline, and `ownbench build` makes tasks.")
