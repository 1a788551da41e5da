"""One night: build what is new, run, test for regressions, and speak up if something has changed."""

import contextlib
from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.artifacts import acreate_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.exceptions import FailedRun
from prefect.states import Failed

from ownbench.flows.build import build_in
from ownbench.flows.fan_out import fan_out
from ownbench.flows.notifications import Channels, emit_events, open_channels, send_notice
from ownbench.flows.run import run_in
from ownbench.flows.steps import load_step, locked_workspace, note
from ownbench.schemas.errors import BudgetSpentError, OwnbenchError, RunCutShortError
from ownbench.schemas.nights import Alarm, AlarmKind, Night
from ownbench.schemas.records import Manifest, Retirement, now
from ownbench.schemas.requests import NightRequest
from ownbench.tasks.admin.clean import free_space
from ownbench.tasks.nightly import summary
from ownbench.tasks.nightly.plan import NightlyPlan
from ownbench.tasks.nightly.result import NightLog, night_of
from ownbench.tasks.nightly.task_check import OracleCheck, Unrunnable
from ownbench.tasks.runtime.threads import in_thread_shielded
from ownbench.warehouse import store
from ownbench.warehouse.workspace import Workspace
from ownbench.web.report import write_report


@flow(name="ownbench nightly", flow_run_name=lambda: f"night of {now():%Y-%m-%d}", persist_result=False)
async def nightly(workspace: Path, request: NightRequest | None = None) -> Night | State[None]:
    """Builds tasks from newly merged pull requests, runs the configs, and tests each for a regression."""
    opened, night_log = Workspace.open(workspace), NightLog()
    channels = await open_channels(opened.settings().nightly)
    with contextlib.ExitStack() as stack:
        try:
            held = stack.enter_context(locked_workspace(workspace))
        except OwnbenchError as error:  # another command has the workspace, or its disk is full
            night_log.fail("The night did not start", error)
            await _notify(opened, Night(run_id=None, alarms=tuple(night_log.alarms)), channels)
            raise
        try:
            nightly_plan = NightlyPlan.of(held, request or NightRequest())
            await _work(nightly_plan, night_log)
            night = await _judge(nightly_plan, night_log)
        except Exception as error:
            night_log.run = None
            night_log.fail("The night stopped", error)
            await _announce(held, night_of(held, night_log, None), channels)
            raise
        night = await _announce(held, await _report_and_clean(held, night), channels)
    if night.exit_status:
        # A state of its own, where an exception would fill the log with a traceback.
        name = "Regression" if night.has(AlarmKind.REGRESSION) else "Failed"
        return Failed(name=name, message=summary.headline(night))
    return night


async def run_without_raising(workspace: Path, request: NightRequest) -> None:
    """For a caller that reads from the night's record how it went."""
    with contextlib.suppress(FailedRun):
        await nightly(workspace, request)


async def _work(nightly_plan: NightlyPlan, night_log: NightLog) -> None:
    if (interrupted := nightly_plan.interrupted()) is None:
        await _build_new_tasks(nightly_plan, night_log)
    if interrupted and nightly_plan.is_finished(interrupted):
        night_log.run = interrupted
        night_log.notes.append("An earlier night was stopped before its verdict, and this is that verdict.")
        await load_step(nightly_plan.workspace)
    elif interrupted or nightly_plan.tasks():
        night_log.run = await _run(nightly_plan, interrupted, night_log)
    elif not nightly_plan.skipped:
        detail = "Nothing was run, since no task is approved. `ownbench tasks` lists them."
        night_log.alarms.append(Alarm(kind=AlarmKind.NO_TASKS, detail=detail))


async def _build_new_tasks(nightly_plan: NightlyPlan, night_log: NightLog) -> None:
    """If this fails, the tasks that there are can still run."""
    for build in nightly_plan.builds():
        try:
            build_results, _ = await build_in(nightly_plan.workspace, build)
        except OwnbenchError as error:
            night_log.fail(f"No task was built from {build.repos[0]}", error)
            continue
        if (since := build.selection.since) and len(build_results) >= (limit := build.selection.limit or 0):
            night_log.notes.append(
                f"{build.repos[0]} has reached `max_new`, so some of its pull requests may have been passed over; "
                f"`ownbench build --since {since} --limit {10 * limit}` examines them."
            )
    if approved := nightly_plan.approve():
        note(f"Approved by the policy: {', '.join(approved)}.")
    await _check(nightly_plan, night_log)


async def _check(nightly_plan: NightlyPlan, night_log: NightLog) -> None:
    def news(found: Retirement | Unrunnable | None) -> str | None:
        return f"{found.task.task_id}: {found.reason}" if found else None

    try:
        findings = await fan_out(
            "Checking references",
            oracle_check_step,
            nightly_plan.oracle_checks(),
            workers=nightly_plan.local_workers,
            news=news,
        )
    except OwnbenchError as error:
        night_log.fail("The references were not checked", error)
        return
    for found in findings:
        if isinstance(found, Unrunnable):
            nightly_plan.skipped.add(found.task)
            detail = f"{found.task.task_id} sits out: {found.reason}. If that lasts, build it again or reject it."
            night_log.alarms.append(Alarm(kind=AlarmKind.FAILURE, detail=detail))


async def _run(nightly_plan: NightlyPlan, interrupted: Manifest | None, night_log: NightLog) -> Manifest:
    try:
        return nightly_plan.manifest(await run_in(nightly_plan.workspace, nightly_plan.run_request(interrupted)))
    except RunCutShortError as error:
        kind = AlarmKind.BUDGET if isinstance(error, BudgetSpentError) else AlarmKind.FAILURE
        detail = f"The run was cut short, so its tests can show less: {error.cause}"
        night_log.alarms.append(Alarm(kind=kind, detail=detail))
        nightly_plan.end(run := nightly_plan.manifest(error.run_id))
        await load_step(nightly_plan.workspace)
        return run


async def _judge(nightly_plan: NightlyPlan, night_log: NightLog) -> Night:
    """A task can go bad while the trials run, so all are checked again before a config is blamed."""
    night = night_of(nightly_plan.workspace, night_log, nightly_plan.settings.baseline_run)
    if night.has(AlarmKind.REGRESSION):
        await _check(nightly_plan, night_log)
        night = night_of(nightly_plan.workspace, night_log, nightly_plan.settings.baseline_run)
    return night


@task(name="checkup", task_run_name="check {oracle_check.task.task_id}", cache_policy=NO_CACHE, persist_result=False)
async def oracle_check_step(oracle_check: OracleCheck) -> Retirement | Unrunnable | None:
    found = await oracle_check.run()
    get_run_logger().info("%s", f"It is not run: {found.reason}" if found else "Its reference passes.")
    return found


async def _report_and_clean(workspace: Workspace, night: Night) -> Night:
    """A failure here is one more alarm, and takes nothing from the verdict."""
    night_log = NightLog()
    if night.measured_names:
        with night_log.despite("The report was not written"):
            await report_step(workspace)
    with night_log.despite("The workspace was not cleaned"):
        if days := workspace.settings().retention.days:
            await clean_step(workspace, days)
    return night.with_alarms(*night_log.alarms)


async def _notify(workspace: Workspace, night: Night, channels: Channels) -> Night:
    emit_events(workspace, night)
    if missed := await send_notice(night, channels):
        detail = f"The notice could not be sent to {', '.join(missed)}."
        return night.with_alarms(Alarm(kind=AlarmKind.FAILURE, detail=detail))
    return night


async def _announce(workspace: Workspace, night: Night, channels: Channels) -> Night:
    """The record comes last, so that a kill may repeat a notice, and never loses one."""
    night = await _notify(workspace, night, channels)
    for line in (summary.headline(night), *summary.findings(night), *summary.remarks(night)):
        get_run_logger().info("%s", line)
    await acreate_markdown_artifact(summary.markdown(night), key="night", description=summary.headline(night))
    store.write_atomically(workspace.night_summary, summary.markdown(night))
    store.write(workspace, night)
    await load_step(workspace)
    return night


@task(name="report", task_run_name="report", cache_policy=NO_CACHE, persist_result=False)
async def report_step(workspace: Workspace) -> None:
    await in_thread_shielded(write_report, workspace, workspace.report)
    get_run_logger().info("Wrote %s.", workspace.report)


@task(name="clean", task_run_name="clean", cache_policy=NO_CACHE, persist_result=False)
async def clean_step(workspace: Workspace, days: int) -> None:
    freed = await in_thread_shielded(free_space, workspace, days)
    get_run_logger().info("Removed %d transcript(s) and %d image(s).", freed.transcripts, freed.images or 0)
