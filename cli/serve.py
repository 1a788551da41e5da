"""The `serve` command."""

import contextlib
import signal
from enum import StrEnum
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import (
    DEFAULT_WORKSPACE,
    WorkspaceOption,
)
from ownbench.schemas.errors import UsageError
from ownbench.warehouse.workspace import Workspace


class PoolType(StrEnum):
    PROCESS = "process"
    DOCKER = "docker"


def serve(
    port: Annotated[int, typer.Option(min=1, max=65_535, help="For Prefect's UI and API, on loopback.")] = 4200,
    cron: Annotated[str | None, typer.Option(help="When a night starts. By default 0 2 * * *.")] = None,
    timezone: Annotated[str | None, typer.Option(help="That of --cron, such as Europe/Paris. By default UTC.")] = None,
    pool_type: Annotated[
        PoolType, typer.Option(help="Where flows run: in a process, or in a container of the image `ownbench:local`.")
    ] = PoolType.PROCESS,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Start a Prefect server and a worker on this machine, and deploy the build, the run and the nightly schedule."""
    from ownbench.cli.progress import listen

    opened = Workspace.open(workspace)
    if not (opened.settings().repo or opened.dataset.is_dir()):
        raise UsageError(f"{opened.settings_file} names no repository.", "add one with `ownbench init REPO`")

    from ownbench.flows.hosting.deploy import schedule_of, serving, work

    listen()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    schedule = schedule_of(cron, timezone)
    with contextlib.suppress(KeyboardInterrupt), serving(opened, port, schedule, pool_type) as url:
        output.say(f"Prefect is at {url}, and a night starts at `{schedule.cron}` ({schedule.timezone}).")
        output.next_step(
            "leave this running; Ctrl-C stops it. Deployments > nightly > Run starts a night now, and with "
            f"PREFECT_API_URL={url}/api your own commands show there too."
        )
        work(pool_type)
