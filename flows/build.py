"""The flow that turns merged pull requests into validated tasks."""

from collections.abc import Sequence, Set
from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ownbench.flows.fan_out import fan_out
from ownbench.flows.steps import load_step, locked_workspace, note, prepare_sandbox, publish
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.runtime.threads import in_thread_shielded
from ownbench.tasks.taskgen.from_edit import edited_task_jobs
from ownbench.tasks.taskgen.from_import import imported_task_jobs
from ownbench.tasks.taskgen.from_pull_request import pull_request_jobs
from ownbench.tasks.taskgen.plan import BuildPlan, plan_build, require_sandbox
from ownbench.tasks.taskgen.result import BuildResult, TaskJob
from ownbench.tasks.taskgen.search import CandidateBatch, CandidateSearch, no_candidates_error
from ownbench.warehouse import query
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.workspace import Workspace


@flow(name="ownbench build", flow_run_name="build in the {request.sandbox} sandbox", persist_result=False)
async def build_tasks(workspace: Path, request: BuildRequest) -> list[BuildResult]:
    """Mines merged pull requests, builds a task from each, and validates it."""
    with locked_workspace(workspace) as opened:
        return await build_or_raise(opened, plan_build(opened, request))


async def build_or_raise(workspace: Workspace, plan: BuildPlan) -> list[BuildResult]:
    """Carries out a planned build, and raises if it finds no candidate."""
    results = await build_and_load(workspace, plan)
    if plan.searches and not results:
        raise no_candidates_error(plan.searches)
    return results


async def build_and_load(workspace: Workspace, plan: BuildPlan) -> list[BuildResult]:
    """Carries out a planned build, loads its records, and shows its funnel in the Prefect UI."""
    results = await build_all(workspace, plan)
    await load_step(workspace)
    with query.connect(workspace) as database:
        funnel = query.funnel(database, plan.request.repos)
    await publish("funnel", "What became of each pull request that was examined.", funnel)
    return results


async def build_all(workspace: Workspace, plan: BuildPlan) -> list[BuildResult]:
    """Validates edited and imported tasks, and then builds candidates in rounds until the searches have no more."""
    request = plan.request
    prepare_sandbox(workspace, request.sandbox)
    for search in plan.searches:
        await fetch_step(search)
    results = await _run_jobs("Validating edited tasks", edited_task_jobs(workspace, request), request)
    results += await _run_jobs("Validating imported tasks", imported_task_jobs(workspace, request), request)
    edited = {result.task_id for result in results}
    batches = [await mine_step(search, edited) for search in plan.searches]
    require_sandbox(request.sandbox, [recipe for batch in batches for recipe in batch.recipes()], for_all=False)
    while jobs := await in_thread_shielded(pull_request_jobs, workspace, batches, request):
        results += await _run_jobs("Building tasks", jobs, request)
        batches = [await mine_step(search, edited) for search in plan.searches if request.selection.tiers]
    for shortfall in (line for search in plan.searches for line in search.shortfalls()):
        note(shortfall)
    return results


async def _run_jobs(label: str, jobs: Sequence[TaskJob], request: BuildRequest) -> list[BuildResult]:
    return await fan_out(label, candidate_step, jobs, workers=request.workers, news=str)


@task(name="fetch", task_run_name="fetch {search.repo}", cache_policy=NO_CACHE, persist_result=False)
async def fetch_step(search: CandidateSearch) -> None:
    """Fetches a repository, and records how many pull requests it has merged."""
    await in_thread_shielded(search.record_repo_stats)


@task(name="mine", task_run_name="mine {search.repo}", cache_policy=NO_CACHE, persist_result=False)
async def mine_step(search: CandidateSearch, edited: Set[str]) -> CandidateBatch:
    """Finds a repository's next candidates."""
    batch = await in_thread_shielded(search.next_round, edited)
    found, ruled_out = counted(len(batch.changes), "candidate"), counted(len(batch.rejections), "pull request")
    get_run_logger().info("Found %s, and ruled out %s.", found, ruled_out)
    return batch


@task(name="candidate", task_run_name="build {job.task_id}", cache_policy=NO_CACHE, persist_result=False)
async def candidate_step(job: TaskJob) -> BuildResult:
    """Builds and validates one task."""
    result = await job.run()
    get_run_logger().info("%s", result.detail)
    return result
