"""The `clean` command."""

from dataclasses import asdict
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.schemas.settings.operations import MAX_DAYS
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.workspace import Workspace


def clean(
    days: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_DAYS, help="The retention period in days. Overrides `days` under [retention]."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="With a retention period, also remove newer images and all caches.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Remove this workspace's containers, images and caches.

    If a retention period is set, keep the images and caches that were used within it, and also remove older
    transcripts. Tasks and results are always kept.
    """
    from ownbench.tasks.admin import clean as cleaning

    opened = Workspace.open(workspace)
    days = days or opened.settings().retention.days
    freed = cleaning.clean(opened, days, all_caches=everything)
    if as_json:
        output.document(asdict(freed))
    else:
        output.say(
            f"Removed {counted(freed.sandboxes, 'sandbox', 'sandboxes')}, {counted(freed.images or 0, 'image')} "
            f"and {freed.cache_bytes >> 20} MB of caches."
        )
        if days:
            output.say(
                f"Removed the transcripts of {counted(freed.transcripts, 'attempt')} over {counted(days, 'day')} old "
                f"({freed.transcript_bytes >> 20} MB). Their results and patches are kept."
            )
    if freed.images is None:
        output.warn("the Docker engine does not answer, so no Docker image was removed.")
    output.next_step("`ownbench build` and `ownbench run` rebuild whatever they need.")
