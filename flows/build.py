"""Merged pull requests to validated tasks."""

from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ownbench.flows.fan_out import fan_out
from ownbench.flows.steps import holding, load_step, publish, ready_sandbox
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.candidate import CandidateJob, Fate, jobs_for
from ownbench.tasks.sandbox.threads import to_the_end
from ownbench.tasks.survey import Survey, require_sandbox, require_usable, survey
from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace


@flow(name="ownbench build", flow_run_name="build in the {request.sandbox} sandbox", persist_result=False)
async def build_tasks(workspace: Path, request: BuildRequest) -> list[Fate]:
    with holding(workspace) as held:
        ready_sandbox(held, request.sandbox)
        surveys = [await mine_step(held, repo, request) for repo in request.repos]
        require_sandbox(request.sandbox, surveys, all_images=False)
        jobs = jobs_for(held, surveys, request)
        fates = await fan_out(
            "Building tasks",
            candidate_step,
            jobs,
            workers=request.workers,
            news=lambda fate: f"{fate.task_id}: {fate.detail}",
        )
        await load_step(held)
        with query.connect(held) as database:
            funnel = query.funnel(database, request.repos)
        await publish("funnel", "Where each examined pull request ended.", funnel)
    require_usable(surveys)
    return fates


@task(name="mine", task_run_name="mine {repo}", cache_policy=NO_CACHE, persist_result=False)
async def mine_step(workspace: Workspace, repo: str, request: BuildRequest) -> Survey:
    found = await to_the_end(survey, workspace, repo, request.selection)
    get_run_logger().info("%d candidates; %d ruled out", len(found.changes), len(found.rejections))
    return found


@task(name="candidate", task_run_name="build {job.ledger.task_id}", cache_policy=NO_CACHE, persist_result=False)
async def candidate_step(job: CandidateJob) -> Fate:
    fate = await job.run()
    get_run_logger().info("%s", fate.detail)
    return fate
