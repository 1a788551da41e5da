"""The commands for running unattended: `nightly`, `accept` and `serve`."""

import contextlib
import signal
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import (
    DEFAULT_WORKSPACE,
    AnySandboxOption,
    BudgetOption,
    JsonOption,
    WorkersOption,
    WorkspaceOption,
    a_budget,
    any_sandbox,
)
from ownbench.schemas.errors import UsageError
from ownbench.schemas.nights import Night
from ownbench.schemas.records import SandboxKind, now
from ownbench.schemas.requests import MAX_REPEATS, NightRequest
from ownbench.warehouse.store import Reader
from ownbench.warehouse.workspace import Workspace


class PoolType(StrEnum):
    PROCESS = "process"
    DOCKER = "docker"


def nightly(
    config: Annotated[list[str] | None, typer.Option(help="A config to run; * matches. By default all.")] = None,
    k: Annotated[
        int | None, typer.Option("-k", min=1, max=MAX_REPEATS, help="Repeats of each task and config. By default 5.")
    ] = None,
    budget: BudgetOption = None,
    reference_window: Annotated[
        str | None, typer.Option(metavar="RUN", help="Test against this run, and not the last seven nights.")
    ] = None,
    summary_file: Annotated[
        Path | None, typer.Option("--summary", metavar="FILE", help="Add the Markdown summary to the end of this file.")
    ] = None,
    sandbox: AnySandboxOption = SandboxKind.DOCKER,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Build what is new, run the configs, and test each for a regression, which ends with status 3.

    An option takes the place of its key under [nightly] in the settings.
    """
    from ownbench.cli.progress import follow
    from ownbench.tasks.nightly import summary

    opened, started_at = Workspace.open(workspace), now()
    request = NightRequest(
        configs=tuple(config or ()),
        k=k,
        sandbox=any_sandbox(sandbox),
        workers=workers,
        budget_usd=a_budget(budget),
        baseline_run=reference_window,
    )
    with opened.exclusively():  # a second night is turned away before the seconds that Prefect takes to start
        opened.settings()

    from ownbench.flows.nightly import sit_through

    with summary_file.open("a", encoding="utf-8") if summary_file else contextlib.nullcontext() as page:
        try:
            follow(opened, lambda: sit_through(opened.root, request))
        finally:
            nights = [night for night in Reader(opened).read_log(Night) if night.recorded_at > started_at]
            if page and nights:
                page.write(summary.markdown(nights[-1]))
    _print_night(opened, nights[-1], as_json=as_json)
    raise typer.Exit(nights[-1].exit_status)


def _print_night(workspace: Workspace, night: Night, *, as_json: bool) -> None:
    from ownbench.tasks.nightly import summary

    if as_json:
        output.document(night.model_dump(mode="json") | {"headline": summary.headline(night)})
    else:
        output.heading(summary.headline(night))
        for line in summary.findings(night):
            output.say(f"- {line}")
        if night.configs:
            output.say()
            output.table(summary.COLUMNS, summary.table(night))
        for line in summary.remarks(night):
            output.say(f"\n{line}")
    if night.alarmed_names:
        output.next_step(f"look into it with `ownbench review`; if it is to stay, `ownbench accept {night.run_id}`.")
    elif night.run_id:
        output.next_step(f"`ownbench results` and {workspace.report} have the leaderboard.")
    else:
        output.next_step('approve tasks with `ownbench review`, or set approve = "clean" under [nightly].')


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
