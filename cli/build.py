"""The commands that run flows: `try` and `build`."""

import re
from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

from ownbench.cli import init, output
from ownbench.cli.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    RevisionOption,
    SandboxOption,
    TierOption,
    WorkersOption,
    WorkspaceOption,
)
from ownbench.cli.summaries import print_funnel
from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Difficulty, SandboxKind, Status
from ownbench.schemas.requests import BUILD_LIMIT, BuildRequest, Selection, default_workers
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


def build(
    repo: Annotated[
        str | None, typer.Argument(metavar="REPO", help="A name in the settings, or what `init` takes. By default all.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many of the newest candidates with test and source changes to examine. "
            f"By default {BUILD_LIMIT}; with --pr, --since or a tier, no limit.",
        ),
    ] = None,
    pr: Annotated[list[int] | None, typer.Option(help="Only this pull request.")] = None,
    easy: TierOption = None,
    medium: TierOption = None,
    hard: TierOption = None,
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Only those merged on or after this day (UTC).")
    ] = None,
    rev: RevisionOption = "HEAD",
    retry: Annotated[
        bool, typer.Option("--retry", help="Build again the tasks that failed a gate, or were kept with old settings.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Hand the build to a deployment on your Prefect server, and return.")
    ] = False,
    pool: Annotated[str, typer.Option(help="With --detach, the work pool. It is made if it is new.")] = "ownbench",
    sandbox: SandboxOption = SandboxKind.DOCKER,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Mine merged pull requests, build a task from each, and validate it."""
    from ownbench.cli.progress import follow
    from ownbench.tasks.sandbox import PROVIDERS
    from ownbench.tasks.taskgen.search import open_repository

    tiers = {tier: count for tier, count in zip(Difficulty, (easy, medium, hard), strict=True) if count}
    if not tiers and 0 in (easy, medium, hard):
        raise UsageError("no task of any tier is asked for.", "give --easy, --medium or --hard a number above 0")
    if not re.fullmatch(r"(?!(?i:prefect))[\w.-]+", pool):
        raise UsageError(f"`{pool}` cannot name a work pool.", "use letters, digits and .-_, and not `prefect` first")
    selection = Selection(
        limit=limit or (None if pr or since or tiers else BUILD_LIMIT),
        tiers=tiers,
        numbers=tuple(pr or ()),
        since=since.date() if since else None,
        revision=rev,
    )
    if repo is None:
        Workspace.open(workspace)
    # Bad input is met here, before the seconds that Prefect takes to start.
    with init.creating(workspace) as opened:
        names = opened.settings().measured_repos if repo is None else (init.name_for(opened, repo),)
        has_imports = repo is None and any(task.is_imported for task in Catalog.of(opened).current.values())
        if not (names or has_imports):
            raise UsageError(f"{opened.settings_file} names no repository.", "add one with `ownbench init REPO`")
        if pr and len(names) > 1:
            raise UsageError(
                "--pr needs to know the repository.", f"name one, as in `ownbench build {names[0]} --pr N`"
            )
        for name in names:
            open_repository(opened, name, rev)
    request = BuildRequest(
        repos=names,
        selection=selection,
        retry_failures=retry,
        takes_imports=has_imports and not pr,
        sandbox=sandbox,
        workers=workers or default_workers(),
    )
    if detach:
        _hand_over(opened, request, pool, as_json=as_json)
        return
    PROVIDERS[sandbox].check()

    from ownbench.flows.build import build_tasks
    from ownbench.tasks.taskgen.result import require_valid

    build_results = follow(opened, lambda: build_tasks(opened.root, request))
    if names or as_json:
        print_funnel(opened, names, as_json=as_json)
    if build_results:
        require_valid(build_results)
    _say_what_follows(opened, names, sandbox)


def _say_what_follows(workspace: Workspace, names: tuple[str, ...], sandbox: SandboxKind) -> None:
    if pending := [
        task for task in Catalog.of(workspace).tasks(Status.PENDING) if task.repo in names or task.is_imported
    ]:
        output.next_step(
            f"{len(pending)} tasks wait for you. Read one with `ownbench show {pending[0].task_id}`, "
            "then `ownbench approve --all`."
        )
    else:
        output.next_step(f"`ownbench run --sandbox {sandbox}` runs the approved tasks.")


def _hand_over(workspace: Workspace, request: BuildRequest, pool: str, *, as_json: bool) -> None:
    from ownbench.flows.hosting.handover import hand_over

    handover = hand_over(workspace, request, pool)
    if as_json:
        output.document(asdict(handover))
    else:
        output.say(f"Handed to Prefect: {handover.url}")
    start = "" if handover.has_worker else f"it waits for a worker: run `prefect worker start --pool {pool}` here. "
    output.next_step(f"{start}`ownbench tasks` lists the tasks as they come.")
