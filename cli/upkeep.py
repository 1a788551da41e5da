"""`doctor` and `clean`."""

from dataclasses import asdict

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.warehouse.workspace import Workspace


def doctor(as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Say what is missing, and how to fix it."""
    from ownbench.tasks.diagnosis import diagnose

    findings = list(diagnose(workspace))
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


def clean(as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Remove the containers, images and caches that this workspace made. Tasks and results stay."""
    from ownbench.tasks import cleaning

    freed = cleaning.clean(Workspace.open(workspace))
    if as_json:
        output.document(asdict(freed))
    else:
        output.say(
            f"Removed {freed.sandboxes} sandbox(es), {freed.images or 0} image(s) "
            f"and {freed.cache_bytes >> 20} MB of caches."
        )
    if freed.images is None:
        output.warn("the Docker engine does not answer, so any images on it are still there.")
    output.next_step("nothing; `ownbench build` and `ownbench run` make again what they need.")
