"""The `clean` command."""

from dataclasses import asdict
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.schemas.settings.operations import MAX_DAYS
from ownbench.warehouse.workspace import Workspace


def clean(
    days: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_DAYS, help="The retention period, in place of `days` under [retention]."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="With a retention period, remove the newer images and the caches too.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Remove this workspace's containers, images and caches.

    With a retention period, remove instead the transcripts and images that are older. Tasks and results always stay.
    """
    from ownbench.tasks.admin import clean as cleaning

    opened = Workspace.open(workspace)
    days = days or opened.settings().retention.days
    freed = cleaning.clean(opened, days, all_caches=everything)
    if as_json:
        output.document(asdict(freed))
    else:
        output.say(
            f"Removed {freed.sandboxes} sandbox(es), {freed.images or 0} image(s) "
            f"and {freed.cache_bytes >> 20} MB of caches."
        )
        if days:
            output.say(
                f"Removed the transcripts of {freed.transcripts} attempt(s) over {days} day(s) old "
                f"({freed.transcript_bytes >> 20} MB). Their results and patches stay."
            )
    if freed.images is None:
        output.warn("the Docker engine does not answer, so any images on it are still there.")
    output.next_step("nothing; `ownbench build` and `ownbench run` make again what they need.")
