"""Checks what a build needs while Prefect starts, and then runs its flow."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ownbench.api.repos import add_repo, locked_or_created, repo_name
from ownbench.api.requests import validated
from ownbench.flows.hosting.server import starting_early
from ownbench.schemas.errors import OwnbenchError, SandboxUnavailableError, UsageError
from ownbench.schemas.records import SandboxKind
from ownbench.schemas.requests import BuildRequest, Selection
from ownbench.schemas.settings import SAMPLE_SOURCE, Settings
from ownbench.tasks.llm.build_models import UnknownProviderError, require_keys, settings_for
from ownbench.tasks.llm.model import priced_models
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.taskgen.cost_estimate import BuildEstimate, estimate_build
from ownbench.tasks.taskgen.mix import Mix
from ownbench.tasks.taskgen.plan import BuildPlan, plan_build, require_sandbox
from ownbench.tasks.taskgen.rescue import Rescuable
from ownbench.tasks.taskgen.result import BuildResult
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from ownbench.flows.hosting.deploy import Handover


@dataclass(frozen=True)
class BuildSummary:
    """What a build did."""

    repos: tuple[str, ...]
    results: tuple[BuildResult, ...] = ()
    """One result for each task that was built or validated."""
    flow_run: "Handover | None" = None
    """The Prefect flow run that carries out the build, if it was submitted to a work pool."""
    estimate: BuildEstimate | None = None
    """What the build expected to do and to spend, if it has an author or a reviewer, or is a dry run."""
    mixes: tuple[Mix, ...] = ()
    """How far the valid tasks of each repository now are from its merged work."""
    rescuable: Rescuable | None = None
    """What an author could rescue, if the build had none."""


def build(
    root: Path,
    repo: str | PathLike[str] | None,
    pool: str | None,
    confirm: Callable[[BuildEstimate], bool] | None,
    *,
    is_dry: bool,
    **fields: Any,
) -> BuildSummary:
    """Builds tasks from one repository or from all, here or on a Prefect work pool, unless `confirm` refuses."""
    request = validated(BuildRequest, **fields)
    if pool is not None and not re.fullmatch(r"(?!(?i:prefect))[\w.-]+", pool):
        raise UsageError(f"`{pool}` cannot name a work pool.", "use letters, digits and .-_, and not `prefect` first")
    if repo is None:
        Workspace.open(root)
    with locked_or_created(root) as workspace:
        settings = settings_for(workspace.settings(), request)
        _check_keys(settings, are_needed_here=pool is None and not is_dry)
        plan = _checked_plan(workspace, repo, request)
        if is_dry:
            return BuildSummary(plan.request.repos, estimate=estimate_build(workspace, plan, settings))
        if pool is None:
            PROVIDERS[request.sandbox].check()
        estimate = _confirmed_estimate(workspace, plan, settings, confirm)
        if pool is None:
            from ownbench.flows.build import build_or_raise, build_tasks
            from ownbench.flows.hosting.session import flow_run_of, run_flow

            work = partial(flow_run_of, build_tasks, workspace, plan.request, lambda: build_or_raise(workspace, plan))
            results = tuple(run_flow(workspace, work))
            rescuable = None if settings.author or not plan.searches else _rescuable(workspace, plan)
            return BuildSummary(plan.request.repos, results, None, estimate, plan.mixes(), rescuable)
    from ownbench.flows.hosting.deploy import hand_over

    return BuildSummary(plan.request.repos, flow_run=hand_over(workspace, plan.request, pool), estimate=estimate)


def try_baselines(
    root: Path,
    repo: str | None,
    selection: Selection,
    *,
    k: int,
    sandbox: SandboxKind | None,
    workers: int | None,
    may_run_locally: Callable[[str, str], bool],
) -> tuple[str, str]:
    """Builds a few tasks and runs the baselines on them. Returns the repository's name and the run's id.

    With no sandbox named it uses Docker. If that fails, the sample runs locally, and so does a repository for which
    `may_run_locally(name, why_not_docker)` is true.
    """
    with locked_or_created(root) as workspace, starting_early(root):
        name = add_repo(workspace, None) if repo is None else repo_name(workspace, repo)
        request = validated(BuildRequest, repos=(name,), selection=selection, sandbox=sandbox, workers=workers)
        plan = plan_build(workspace, request)
        reporter.get().note("Reading the repository's history, to see which base images its tasks need.")
        recipes = list(plan.searches[0].preview().recipes())
        try:
            require_sandbox(request.sandbox, recipes, for_all=sandbox is None)
        except SandboxUnavailableError as error:
            if sandbox:
                raise
            if workspace.settings().repo[name].source == SAMPLE_SOURCE:
                reporter.get().warn(f"{error.cause} Working without Docker, in the local sandbox.")
            elif not may_run_locally(name, error.cause):
                fix = f"{error.fix}, which runs the code of {name} on this machine with no isolation"
                raise SandboxUnavailableError(error.cause, fix) from error
            require_sandbox(SandboxKind.LOCAL, recipes, for_all=False)
            plan = replace(plan, request=request.model_copy(update={"sandbox": SandboxKind.LOCAL}))
        from ownbench.flows.hosting.session import run_flow
        from ownbench.flows.try_out import try_out

        return name, run_flow(workspace, lambda: try_out(workspace, plan, k))


def _check_keys(settings: Settings, *, are_needed_here: bool) -> None:
    """Raises if a model's key is missing. It only warns if a worker, which has its own keys, or nobody will call."""
    priced_models(settings)
    try:
        require_keys(settings)
    except UsageError as error:
        if are_needed_here or isinstance(error, UnknownProviderError):
            raise
        reporter.get().warn(f"{error.cause} The build will not start in an environment that lacks it.")


def _confirmed_estimate(
    workspace: Workspace, plan: BuildPlan, settings: Settings, confirm: Callable[[BuildEstimate], bool] | None
) -> BuildEstimate | None:
    """Shows the likely cost of a build that has an author or a reviewer, and raises if `confirm` refuses it."""
    if not (settings.author or settings.reviewer):
        return None
    estimate = estimate_build(workspace, plan, settings)
    for note in estimate.notes:
        reporter.get().note(note)
    if confirm and not confirm(estimate):
        raise OwnbenchError("the build was not started.", "cap it with --budget USD, or start it as it is with --yes")
    return estimate


def _rescuable(workspace: Workspace, plan: BuildPlan) -> Rescuable:
    return Rescuable.of(Catalog.of(workspace), {search.repo: search.team_work.changes for search in plan.searches})


def _checked_plan(workspace: Workspace, repo: str | PathLike[str] | None, request: BuildRequest) -> BuildPlan:
    """Plans a build and fetches its repositories, so that a wrong source or revision is reported at once."""
    names = workspace.settings().measured_repos if repo is None else (repo_name(workspace, repo),)
    has_imports = repo is None and any(task.is_imported for task in Catalog.of(workspace).current.values())
    numbers = request.selection.numbers
    if not (names or has_imports):
        raise UsageError(
            f"{workspace.settings_file} names no repository.",
            "add one with `ownbench init REPO`, or uncomment the lines that it wrote there",
        )
    if numbers and len(names) > 1:
        raise UsageError("--pr needs to know the repository.", f"name one, as in `ownbench build {names[0]} --pr N`")
    plan = plan_build(
        workspace, request.model_copy(update={"repos": names, "takes_imports": has_imports and not numbers})
    )
    for search in plan.searches:
        search.fetch()
    return plan
