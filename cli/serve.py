"""Defines the `serve` command, which runs a Prefect server and a worker for the nightly schedule."""

import contextlib
import signal
from enum import StrEnum
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.warehouse.workspace import Workspace


class PoolType(StrEnum):
    """Lists the kinds of Prefect work pool that `serve` can run flows in."""

    PROCESS = "process"
    DOCKER = "docker"


def serve(
    port: Annotated[int, typer.Option(min=1, max=65_535, help="Local port for Prefect's UI and API.")] = 4200,
    cron: Annotated[str | None, typer.Option(help="Cron schedule of the nights. By default 0 2 * * *.")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="Time zone of the --cron schedule, such as Europe/Paris. By default UTC.")
    ] = None,
    pool_type: Annotated[
        PoolType, typer.Option(help="Where flows run: in a process, or in a container of the image `ownbench:local`.")
    ] = PoolType.PROCESS,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Start a Prefect server and a worker on this machine, and deploy the build, the run and the nightly schedule."""
    opened = Workspace.open(workspace)
    if not (opened.settings().repo or opened.dataset.is_dir()):
        raise UsageError(f"{opened.settings_file} names no repository.", "add one with `ownbench init REPO`")

    from ownbench.flows.hosting.deploy import run_worker, schedule_of, serving

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    schedule = schedule_of(cron, timezone)
    with contextlib.suppress(KeyboardInterrupt), serving(opened, port, schedule, pool_type) as url:
        output.say(f"Prefect is at {url}, and nights run on the schedule `{schedule.cron}` ({schedule.timezone}).")
        output.next_step(
            "leave this running; Ctrl-C stops it. Deployments > nightly > Run starts a night now. Set "
            f"PREFECT_API_URL={url}/api to see your own commands in the UI too."
        )
        run_worker(pool_type)
