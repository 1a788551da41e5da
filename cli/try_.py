"""The `try` command."""

import sys
from typing import Annotated

import typer

from ownbench.cli import init, output
from ownbench.cli.options import (
    DEFAULT_WORKSPACE,
    SOURCES,
    JsonOption,
    LimitOption,
    RepeatsOption,
    RevisionOption,
    WorkersOption,
    WorkspaceOption,
)
from ownbench.cli.run import finish_run
from ownbench.cli.summaries import print_funnel
from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import SandboxKind
from ownbench.schemas.requests import BuildRequest, Selection, default_workers
from ownbench.schemas.settings import SAMPLE_SOURCE


def try_(
    repo: Annotated[
        str | None, typer.Argument(metavar="REPO", help=f"{SOURCES} By default a generated sample.")
    ] = None,
    limit: LimitOption = 5,
    k: RepeatsOption = 5,
    rev: RevisionOption = "HEAD",
    sandbox: Annotated[
        SandboxKind | None,
        typer.Option(help="By default docker. Without it the sample runs locally, and a repository only if you agree."),
    ] = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Run the whole pipeline with the three baselines, and print the results. It needs no key."""
    from ownbench.cli.progress import follow
    from ownbench.tasks.taskgen.search import require_sandbox, survey

    selection = Selection(limit=limit, revision=rev)
    with init.creating(workspace) as opened:
        name = init.add(opened, None) if repo is None else init.name_for(opened, repo)
        output.remark("Reading its history, to see which base images it needs.", "dim")
        candidate_batches = [survey(opened, name, selection)]
    try:
        require_sandbox(sandbox or SandboxKind.DOCKER, candidate_batches, for_all=sandbox is None)
    except SandboxUnavailableError as error:
        if sandbox:
            raise
        is_sample = opened.settings().repo[name].source == SAMPLE_SOURCE
        _agree_to_local_sandbox(error, name, is_sample=is_sample)
        sandbox = SandboxKind.LOCAL
        require_sandbox(sandbox, candidate_batches, for_all=False)

    from ownbench.flows.try_out import try_out

    request = BuildRequest(
        repos=(name,), selection=selection, sandbox=sandbox or SandboxKind.DOCKER, workers=workers or default_workers()
    )
    run_id = follow(opened, lambda: try_out(opened.root, request, k))
    if not as_json:
        print_funnel(opened, request.repos)
    finish_run(opened, run_id, as_json=as_json)
    own = "`ownbench try PATH` does this on a repository of yours" if repo is None else "`ownbench build` makes more"
    output.next_step(f"`ownbench tasks` lists the tasks, `ownbench sql 'FROM leaderboard'` queries, and {own}.")


def _agree_to_local_sandbox(no_docker: SandboxUnavailableError, name: str, *, is_sample: bool) -> None:
    """Raises unless the code to run is ownbench's own sample, or a person in a terminal says yes."""
    if is_sample:
        output.warn(f"{no_docker.cause} Working without Docker, in the local sandbox.")
        return
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        output.warn(no_docker.cause)
        if typer.confirm(f"Run the code of {name} on this machine instead, as you and with no isolation?", err=True):
            return
    raise SandboxUnavailableError(
        no_docker.cause, f"{no_docker.fix}, which runs the code of {name} on this machine with no isolation"
    )
