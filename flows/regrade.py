"""Outdated tasks and verdicts to current ones."""

from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ownbench.flows.fan_out import fan_out
from ownbench.flows.steps import load_step, locked_workspace, ready_sandbox
from ownbench.tasks.grading.regrade import RegradeJob, UpgradeJob, regrade_jobs, upgrade_jobs
from ownbench.tasks.taskgen.result import BuildResult


@flow(name="ownbench regrade", flow_run_name="regrade", persist_result=False)
async def regrade(
    workspace: Path, run_id: str | None = None, workers: int = 1
) -> tuple[list[BuildResult], list[BuildResult]]:
    """Gives outdated tasks this release's grader, and grades their stored patches again. Gives how each half went."""
    with locked_workspace(workspace) as held:
        upgrades = upgrade_jobs(held, run_id)
        for sandbox in sorted({sandbox for job in upgrades for sandbox in job.sandboxes}):
            ready_sandbox(held, sandbox)
        upgraded = await fan_out("Upgrading tasks", upgrade_step, upgrades, workers=workers, news=_news)
        gradings = list(regrade_jobs(held, run_id))
        graded = await fan_out("Grading stored patches", regrade_step, gradings, workers=workers, news=_news)
        await load_step(held)
    return upgraded, graded


def _news(build_result: BuildResult) -> str:
    return f"{build_result.task_id}: {build_result.detail}"


@task(name="upgrade", task_run_name="upgrade {job.task_id}", cache_policy=NO_CACHE, persist_result=False)
async def upgrade_step(job: UpgradeJob) -> BuildResult:
    build_result = await job.run()
    get_run_logger().info("%s", build_result.detail)
    return build_result


@task(name="regrade", task_run_name="regrade {job.task_id}", cache_policy=NO_CACHE, persist_result=False)
async def regrade_step(job: RegradeJob) -> BuildResult:
    build_result = await job.run()
    get_run_logger().info("%s", build_result.detail)
    return build_result
