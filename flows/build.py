"""Merged pull requests to validated tasks."""

from collections.abc import Sequence, Set
from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ownbench.flows.fan_out import fan_out
from ownbench.flows.steps import holding, load_step, publish, ready_sandbox, tell
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.taskgen.from_import import AdoptionJob, adoption_jobs
from ownbench.tasks.taskgen.from_pull_request import CandidateJob, Fate, jobs_for
from ownbench.tasks.taskgen.from_edit import EditJob, edit_jobs
from ownbench.tasks.runtime.threads import to_the_end
from ownbench.tasks.taskgen.search import Search, Survey, nothing_usable, require_sandbox
from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace

type Job = CandidateJob | EditJob | AdoptionJob


@flow(name="ownbench build", flow_run_name="build in the {request.sandbox} sandbox", persist_result=False)
async def build_tasks(workspace: Path, request: BuildRequest) -> list[Fate]:
    """Mines merged pull requests, builds a task from each, and validates it."""
    with holding(workspace) as held:
        if not (request.repos or request.takes_imports):
            request = request.model_copy(update={"repos": held.settings().measured_repos})
        fates, surveys = await build_in(held, request)
    if surveys and not fates:
        raise nothing_usable(surveys)
    return fates


async def build_in(workspace: Workspace, request: BuildRequest) -> tuple[list[Fate], list[Survey]]:
    ready_sandbox(workspace, request.sandbox)
    searches = [await fetch_step(workspace, repo, request) for repo in request.repos]
    fates = await _settle("Validating edited tasks", edit_jobs(workspace, request), request)
    fates += await _settle("Validating imported tasks", adoption_jobs(workspace, request), request)
    edited = {fate.task_id for fate in fates}
    surveys = [await mine_step(search, edited) for search in searches]
    require_sandbox(request.sandbox, surveys, for_all=False)
    while jobs := await to_the_end(jobs_for, workspace, surveys, request):
        fates += await _settle("Building tasks", jobs, request)
        surveys = [await mine_step(search, edited) for search in searches if request.selection.tiers]
    for shortfall in (line for search in searches for line in search.shortfalls()):
        tell(shortfall)
    await load_step(workspace)
    with query.connect(workspace) as database:
        funnel = query.funnel(database, request.repos)
    await publish("funnel", "Where each examined pull request ended.", funnel)
    return fates, surveys


async def _settle(label: str, jobs: Sequence[Job], request: BuildRequest) -> list[Fate]:
    return await fan_out(
        label, candidate_step, jobs, workers=request.workers, news=lambda fate: f"{fate.task_id}: {fate.detail}"
    )


@task(name="fetch", task_run_name="fetch {repo}", cache_policy=NO_CACHE, persist_result=False)
async def fetch_step(workspace: Workspace, repo: str, request: BuildRequest) -> Search:
    search = await to_the_end(Search, workspace, repo, request.selection, request.sandbox)
    await to_the_end(search.take_census)
    return search


@task(name="mine", task_run_name="mine {search.repo}", cache_policy=NO_CACHE, persist_result=False)
async def mine_step(search: Search, edited: Set[str]) -> Survey:
    found = await to_the_end(search.next_round, edited)
    get_run_logger().info("%d candidates; %d ruled out", len(found.changes), len(found.rejections))
    return found


@task(name="candidate", task_run_name="build {job.task_id}", cache_policy=NO_CACHE, persist_result=False)
async def candidate_step(job: Job) -> Fate:
    fate = await job.run()
    get_run_logger().info("%s", fate.detail)
    return fate
