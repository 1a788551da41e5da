"""Approved tasks to scored trials."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from ownbench.flows.fan_out import fan_out
from ownbench.flows.steps import load_step, locked_workspace, note, publish, ready_sandbox
from ownbench.schemas.records import Manifest, Outcome, SandboxKind
from ownbench.schemas.requests import MAX_WORKERS, RunRequest
from ownbench.tasks.curation.details import trial_log_line
from ownbench.tasks.run.attempt import run_attempt
from ownbench.tasks.run.context import RunContext, run_context
from ownbench.tasks.run.harbor_job import write_harbor_job
from ownbench.tasks.run.plan import RunPlan, close_run, open_run, plan_run
from ownbench.tasks.run.preflight import check_conditions, config_mismatches, cut_short_error, install_agents
from ownbench.tasks.run.race import remaining_trials
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.trial.executor import Executor, LocalExecutor
from ownbench.tasks.trial.spec import MAX_ENV_ERRORS, TrialSpec
from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace


class EnvError(Exception):
    """An attempt ended for a reason that is not the agent's."""


class RetriableEnvError(EnvError):
    """The slot has tries left."""


@flow(name="ownbench run", flow_run_name="run with k={request.k}", persist_result=False)
async def run_trials(workspace: Path, request: RunRequest) -> str:
    """Runs each config k times on each approved task, and gives the run's id."""
    with locked_workspace(workspace) as held:
        return await run_in(held, request)


async def run_in(workspace: Workspace, request: RunRequest) -> str:
    plan = plan_run(workspace, request)
    plan.require_keys()
    async with _venue(workspace, plan, request) as (executor, workers):
        plan = await install_agents(workspace, plan, request, executor)
        with run_context(workspace, plan.manifest, plan.resolved_configs, plan.caps, executor) as context:
            for remark in plan.remarks(workspace):
                note(remark)
            plan = await check_conditions(workspace, plan, context, workers)
            run = plan.manifest
            open_run(workspace, plan)
            write_harbor_job(workspace, run, finished=False)
            await _run_rounds(workspace, run, context, workers)
    left = plan.trials_left(workspace)
    write_harbor_job(workspace, run, finished=not left)
    if not left:
        close_run(workspace, run)
    await load_step(workspace)
    with query.connect(workspace) as database:
        leaderboard = query.standings(database, [run.run_id])
    await publish("leaderboard", f"Run {run.run_id}. Rates run from 0 to 1.", leaderboard)
    if left:
        raise cut_short_error(context, len(left))
    return run.run_id


@asynccontextmanager
async def _venue(workspace: Workspace, plan: RunPlan, request: RunRequest) -> AsyncIterator[tuple[Executor, int]]:
    """With the number of trials to run at a time."""
    settings = workspace.settings()
    if settings.dask is None or not plan.manifest.sandboxes:
        plan.require_sandboxes(settings, LocalExecutor())
        for sandbox in plan.manifest.sandboxes:
            ready_sandbox(workspace, sandbox)
        yield LocalExecutor(), request.workers
        return
    from ownbench.flows.dask import connected  # Dask is slow to import

    async with connected(settings.dask) as cluster:
        plan.require_sandboxes(settings, cluster)
        threads = await cluster.threads()
        workers = request.workers if "workers" in request.model_fields_set else min(threads, MAX_WORKERS)
        note(f"Trials go to a Dask cluster of {threads} thread(s), {workers} at a time.")
        yield cluster, workers


async def _run_rounds(workspace: Workspace, run: Manifest, context: RunContext, workers: int) -> None:
    """All trials are one round, unless the run is a race."""
    progress = remaining_trials(workspace, run)
    while due := [trial_spec for trial_spec in progress.due if context.may_start(trial_spec.config)]:
        label = f"Round {due[0].repeat} of at most {run.k}" if run.is_race else "Running trials"
        await fan_out(label, partial(_fill, context=context), due, workers=workers, news=lambda problem: problem)
        told, progress = progress.drops, remaining_trials(workspace, run)
        for drop in progress.drops[len(told) :]:
            note(str(drop))
        if not set(due).isdisjoint(progress.due):
            return


async def _fill(trial_spec: TrialSpec, context: RunContext) -> str | None:
    """Gives what went wrong, if the slot is left without a score."""
    try:
        async with context.turn_of(trial_spec.config):
            if context.may_start(trial_spec.config):
                await trial_step(trial_spec, context)
    except EnvError as error:
        return f"{trial_spec.name}: env_error: {error}"
    return None


def _has_tries_left(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, RetriableEnvError)


@task(
    name="trial",
    task_run_name="{trial_spec.name}",
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=MAX_ENV_ERRORS - 1,
    retry_delay_seconds=[1, 4],
    retry_condition_fn=_has_tries_left,
)
async def trial_step(trial_spec: TrialSpec, context: RunContext | None = None) -> None:
    trial_spec.workspace.require_space()
    if context and not context.may_start(trial_spec.config):  # since the last try
        return
    trial = await run_attempt(trial_spec, context)
    get_run_logger().info("%s", trial_log_line(trial, trial_spec.folder(trial.attempt)))
    if context:
        context.shadow.send(trial)
        for surprise in config_mismatches(trial, context):
            reporter.get().warn(surprise)
    if trial.outcome is Outcome.ENV_ERROR:
        # With the engine gone, every other trial would use up its tries too.
        if isinstance(trial_spec.config.sandbox, SandboxKind):
            (context.executor if context else LocalExecutor()).check(trial_spec.config.sandbox)
        is_final = trial_spec.is_done() or (context and not context.may_start(trial_spec.config))
        raise EnvError(trial.error) if is_final else RetriableEnvError(trial.error)
