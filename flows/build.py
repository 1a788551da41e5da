"""Merged pull requests to validated tasks."""

from collections.abc import Sequence, Set
from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ownbench.flows.fan_out import fan_out
from ownbench.flows.steps import load_step, locked_workspace, note, publish, ready_sandbox
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.runtime.threads import in_thread_shielded
from ownbench.tasks.taskgen.from_edit import EditedTaskJob, edited_task_jobs
from ownbench.tasks.taskgen.from_import import ImportedTaskJob, imported_task_jobs
from ownbench.tasks.taskgen.from_pull_request import PullRequestJob, jobs_for
from ownbench.tasks.taskgen.result import BuildResult
from ownbench.tasks.taskgen.search import CandidateBatch, CandidateSearch, no_candidates_error, require_sandbox
from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace

type Job = PullRequestJob | EditedTaskJob | ImportedTaskJob


@flow(name="ownbench build", flow_run_name="build in the {request.sandbox} sandbox", persist_result=False)
async def build_tasks(workspace: Path, request: BuildRequest) -> list[BuildResult]:
    """Mines merged pull requests, builds a task from each, and validates it."""
    with locked_workspace(workspace) as held:
        if not (request.repos or request.takes_imports):
            request = request.model_copy(update={"repos": held.settings().measured_repos})
        build_results, candidate_batches = await build_in(held, request)
    if candidate_batches and not build_results:
        raise no_candidates_error(candidate_batches)
    return build_results


async def build_in(workspace: Workspace, request: BuildRequest) -> tuple[list[BuildResult], list[CandidateBatch]]:
    ready_sandbox(workspace, request.sandbox)
    searches = [await fetch_step(workspace, repo, request) for repo in request.repos]
    build_results = await _settle("Validating edited tasks", edited_task_jobs(workspace, request), request)
    build_results += await _settle("Validating imported tasks", imported_task_jobs(workspace, request), request)
    edited = {build_result.task_id for build_result in build_results}
    candidate_batches = [await mine_step(search, edited) for search in searches]
    require_sandbox(request.sandbox, candidate_batches, for_all=False)
    while jobs := await in_thread_shielded(jobs_for, workspace, candidate_batches, request):
        build_results += await _settle("Building tasks", jobs, request)
        candidate_batches = [await mine_step(search, edited) for search in searches if request.selection.tiers]
    for shortfall in (line for search in searches for line in search.shortfalls()):
        note(shortfall)
    await load_step(workspace)
    with query.connect(workspace) as database:
        funnel = query.funnel(database, request.repos)
    await publish("funnel", "Where each examined pull request ended.", funnel)
    return build_results, candidate_batches


async def _settle(label: str, jobs: Sequence[Job], request: BuildRequest) -> list[BuildResult]:
    return await fan_out(
        label,
        candidate_step,
        jobs,
        workers=request.workers,
        news=lambda build_result: f"{build_result.task_id}: {build_result.detail}",
    )


@task(name="fetch", task_run_name="fetch {repo}", cache_policy=NO_CACHE, persist_result=False)
async def fetch_step(workspace: Workspace, repo: str, request: BuildRequest) -> CandidateSearch:
    search = await in_thread_shielded(CandidateSearch, workspace, repo, request.selection, request.sandbox)
    await in_thread_shielded(search.record_repo_stats)
    return search


@task(name="mine", task_run_name="mine {search.repo}", cache_policy=NO_CACHE, persist_result=False)
async def mine_step(search: CandidateSearch, edited: Set[str]) -> CandidateBatch:
    found = await in_thread_shielded(search.next_round, edited)
    get_run_logger().info("%d candidates; %d ruled out", len(found.changes), len(found.rejections))
    return found


@task(name="candidate", task_run_name="build {job.task_id}", cache_policy=NO_CACHE, persist_result=False)
async def candidate_step(job: Job) -> BuildResult:
    build_result = await job.run()
    get_run_logger().info("%s", build_result.detail)
    return build_result
