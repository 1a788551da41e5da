"""Runs one night: builds new tasks, runs the configs, tests for regressions, and sends a notification if needed."""

import contextlib
from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.artifacts import acreate_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.exceptions import FailedRun
from prefect.states import Failed

from ownbench.flows.build import build_and_load
from ownbench.flows.fan_out import fan_out
from ownbench.flows.notifications import Channels, notify, open_channels
from ownbench.flows.run import run_plan
from ownbench.flows.steps import load_step, locked_workspace
from ownbench.schemas.errors import OwnbenchError, RunCutShortError
from ownbench.schemas.nights import AlarmKind, Night
from ownbench.schemas.records import Manifest, now
from ownbench.schemas.requests import NightRequest
from ownbench.tasks.admin.clean import free_space
from ownbench.tasks.nightly import summary
from ownbench.tasks.nightly.plan import NightlyPlan
from ownbench.tasks.nightly.result import FailedStep, NightLog, night_of, stopped_night, unstarted_night
from ownbench.tasks.nightly.task_check import OracleCheck, TaskProblem, describe
from ownbench.tasks.run.preflight import plan_and_check
from ownbench.tasks.runtime.threads import in_thread_shielded
from ownbench.tasks.taskgen.plan import plan_build
from ownbench.warehouse import store
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.workspace import Workspace
from ownbench.web.report import write_report


@flow(name="ownbench nightly", flow_run_name=lambda: f"night of {now():%Y-%m-%d}", persist_result=False)
async def nightly(workspace: Path, request: NightRequest | None = None) -> Night | State[None]:
    """Builds tasks from newly merged pull requests, runs the configs, and tests each for a regression."""
    opened, log = Workspace.open(workspace), NightLog()
    channels = await open_channels(opened.settings().nightly)
    with contextlib.ExitStack() as stack:
        try:
            locked = stack.enter_context(locked_workspace(workspace))
        except OwnbenchError as error:  # another command has the workspace, or its disk is full
            await notify(opened, unstarted_night(error), channels)
            raise
        try:
            plan = NightlyPlan.of(locked, request or NightRequest())
            if interrupted := plan.interrupted():
                await _resume(plan, log, interrupted)
            else:
                await _build_and_run(plan, log)
            night = await _test_for_regressions(plan, log)
        except Exception as error:
            await _publish(locked, stopped_night(locked, log, error), channels)
            raise
        night = await _publish(locked, await _report_and_clean(locked, night), channels)
    # Returning a failed state keeps the log free of the traceback that an exception would leave.
    return Failed(name=summary.failure_name(night), message=summary.headline(night)) if night.exit_status else night


async def run_without_raising(workspace: Path, request: NightRequest) -> None:
    """Runs the nightly flow and ignores a failed state, for a caller that reads the night's record afterwards."""
    with contextlib.suppress(FailedRun):
        await nightly(workspace, request)


async def _build_and_run(plan: NightlyPlan, log: NightLog) -> None:
    for build in plan.builds():
        with log.catching(FailedStep.BUILD.format(repo=build.repos[0]), OwnbenchError):  # existing tasks can still run
            results = await build_and_load(plan.workspace, plan_build(plan.workspace, build))
            log.add_build(build, len(results))
    plan.approve()
    await _check_tasks(plan, log)
    if plan.tasks():
        await _run_trials(plan, log)
    else:
        log.add_nothing_to_run(plan.skipped)


async def _resume(plan: NightlyPlan, log: NightLog, interrupted: Manifest) -> None:
    if plan.is_finished(interrupted):
        log.add_earlier_run(interrupted)
        await load_step(plan.workspace)
    else:
        await _run_trials(plan, log, interrupted)


async def _check_tasks(plan: NightlyPlan, log: NightLog) -> None:
    with log.catching(FailedStep.CHECK, OwnbenchError):
        problems = await fan_out(
            "Checking references", oracle_check_step, plan.oracle_checks(), workers=plan.local_workers, news=describe
        )
        log.add_skipped(plan.skip_unrunnable(problems))


async def _run_trials(plan: NightlyPlan, log: NightLog, resumed: Manifest | None = None) -> None:
    try:
        run = plan_and_check(plan.workspace, plan.run_request(resumed))
        log.run = plan.manifest(await run_plan(plan.workspace, run))
    except RunCutShortError as error:
        log.add_cut_short(error)
        log.run = plan.end(plan.manifest(error.run_id))
        await load_step(plan.workspace)


async def _test_for_regressions(plan: NightlyPlan, log: NightLog) -> Night:
    night = night_of(plan.workspace, log, plan.settings.baseline_run)
    if night.has(AlarmKind.REGRESSION):
        await _check_tasks(plan, log)  # a task may have broken during the run, which is not the config's fault
        night = night_of(plan.workspace, log, plan.settings.baseline_run)
    return night


async def _report_and_clean(workspace: Workspace, night: Night) -> Night:
    """Writes the report and frees disk space. A failure adds an alarm and leaves the night's verdicts as they are."""
    log = NightLog()
    if night.measured_names:
        with log.catching(FailedStep.REPORT):
            await report_step(workspace)
    with log.catching(FailedStep.CLEAN):
        if days := workspace.settings().retention.days:
            await clean_step(workspace, days)
    return night.with_alarms(*log.alarms)


async def _publish(workspace: Workspace, night: Night, channels: Channels) -> Night:
    """Sends the notification and then stores the night, so that a kill can repeat a notification but never lose one."""
    night = await notify(workspace, night, channels)
    for line in (summary.headline(night), *summary.findings(night), *summary.remarks(night)):
        get_run_logger().info("%s", line)
    await acreate_markdown_artifact(summary.markdown(night), key="night", description=summary.headline(night))
    store.write_atomically(workspace.night_summary, summary.markdown(night))
    store.write(workspace, night)
    await load_step(workspace)
    return night


@task(name="checkup", task_run_name="check {check.task.task_id}", cache_policy=NO_CACHE, persist_result=False)
async def oracle_check_step(check: OracleCheck) -> TaskProblem | None:
    problem = await check.run()
    get_run_logger().info("%s", describe(problem) or "The task's reference passes.")
    return problem


@task(name="report", task_run_name="report", cache_policy=NO_CACHE, persist_result=False)
async def report_step(workspace: Workspace) -> None:
    await in_thread_shielded(write_report, workspace, workspace.report)
    get_run_logger().info("Wrote %s.", workspace.report)


@task(name="clean", task_run_name="clean", cache_policy=NO_CACHE, persist_result=False)
async def clean_step(workspace: Workspace, days: int) -> None:
    freed = await in_thread_shielded(free_space, workspace, days)
    transcripts, images = counted(freed.transcripts, "transcript"), counted(freed.images or 0, "image")
    get_run_logger().info("Removed %s and %s.", transcripts, images)
