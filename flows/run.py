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
from ownbench.flows.steps import holding, load_step, publish, ready_sandbox, tell
from ownbench.schemas.records import Manifest, Outcome, SandboxKind
from ownbench.schemas.requests import MAX_WORKERS, RunRequest
from ownbench.tasks.curation.details import account_of
from ownbench.tasks.runtime.progress import listener
from ownbench.tasks.run.attempt import run_attempt
from ownbench.tasks.run.harbor_job import write_harbor_job
from ownbench.tasks.run.preflight import check_conditions, cut_short, install_agents, surprises
from ownbench.tasks.run.race import progress_of
from ownbench.tasks.run.context import Rig, rigged
from ownbench.tasks.run.plan import RunPlan, close_run, open_run, plan_run
from ownbench.tasks.trial.spec import MAX_ENV_ERRORS, Slot
from ownbench.tasks.trial.executor import HERE, Venue
from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace


class EnvError(Exception):
    """An attempt ended for a reason that is not the agent's."""


class RetriableEnvError(EnvError):
    """The slot has tries left."""


@flow(name="ownbench run", flow_run_name="run with k={request.k}", persist_result=False)
async def run_trials(workspace: Path, request: RunRequest) -> str:
    """Runs each config k times on each approved task, and gives the run's id."""
    with holding(workspace) as held:
        return await run_in(held, request)


async def run_in(workspace: Workspace, request: RunRequest) -> str:
    plan = plan_run(workspace, request)
    plan.require_keys()
    async with _venue(workspace, plan, request) as (venue, workers):
        plan = await install_agents(workspace, plan, request, venue)
        with rigged(workspace, plan.manifest, plan.contenders, plan.caps, venue) as rig:
            for remark in plan.remarks(workspace):
                tell(remark)
            plan = await check_conditions(workspace, plan, rig, workers)
            run = plan.manifest
            open_run(workspace, plan)
            write_harbor_job(workspace, run, finished=False)
            await _run_rounds(workspace, run, rig, workers)
    left = plan.slots_left(workspace)
    write_harbor_job(workspace, run, finished=not left)
    if not left:
        close_run(workspace, run)
    await load_step(workspace)
    with query.connect(workspace) as database:
        leaderboard = query.standings(database, [run.run_id])
    await publish("leaderboard", f"Run {run.run_id}. Rates run from 0 to 1.", leaderboard)
    if left:
        raise cut_short(rig, len(left))
    return run.run_id


@asynccontextmanager
async def _venue(workspace: Workspace, plan: RunPlan, request: RunRequest) -> AsyncIterator[tuple[Venue, int]]:
    """With the number of trials to run at a time."""
    settings = workspace.settings()
    if settings.dask is None or not plan.manifest.sandboxes:
        plan.require_sandboxes(settings, HERE)
        for sandbox in plan.manifest.sandboxes:
            ready_sandbox(workspace, sandbox)
        yield HERE, request.workers
        return
    from ownbench.flows.dask import connected  # Dask is slow to import

    async with connected(settings.dask) as cluster:
        plan.require_sandboxes(settings, cluster)
        threads = await cluster.threads()
        workers = request.workers if "workers" in request.model_fields_set else min(threads, MAX_WORKERS)
        tell(f"Trials go to a Dask cluster of {threads} thread(s), {workers} at a time.")
        yield cluster, workers


async def _run_rounds(workspace: Workspace, run: Manifest, rig: Rig, workers: int) -> None:
    """All trials are one round, unless the run is a race."""
    progress = progress_of(workspace, run)
    while due := [slot for slot in progress.due if rig.may_start(slot.config)]:
        label = f"Round {due[0].repeat} of at most {run.k}" if run.is_race else "Running trials"
        await fan_out(label, partial(_fill, rig=rig), due, workers=workers, news=lambda problem: problem)
        told, progress = progress.drops, progress_of(workspace, run)
        for drop in progress.drops[len(told) :]:
            tell(str(drop))
        if not set(due).isdisjoint(progress.due):
            return


async def _fill(slot: Slot, rig: Rig) -> str | None:
    """Gives what went wrong, if the slot is left without a score."""
    try:
        async with rig.turn_of(slot.config):
            if rig.may_start(slot.config):
                await trial_step(slot, rig)
    except EnvError as error:
        return f"{slot.name}: env_error: {error}"
    return None


def _has_tries_left(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, RetriableEnvError)


@task(
    name="trial",
    task_run_name="{slot.name}",
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=MAX_ENV_ERRORS - 1,
    retry_delay_seconds=[1, 4],
    retry_condition_fn=_has_tries_left,
)
async def trial_step(slot: Slot, rig: Rig | None = None) -> None:
    slot.workspace.require_space()
    if rig and not rig.may_start(slot.config):  # since the last try
        return
    trial = await run_attempt(slot, rig)
    get_run_logger().info("%s", account_of(trial, slot.folder(trial.attempt)))
    if rig:
        rig.shadow.send(trial)
        for surprise in surprises(trial, rig):
            listener.get().warn(surprise)
    if trial.outcome is Outcome.ENV_ERROR:
        # With the engine gone, every other trial would use up its tries too.
        if isinstance(slot.config.sandbox, SandboxKind):
            (rig.venue if rig else HERE).check(slot.config.sandbox)
        is_final = slot.is_settled() or (rig and not rig.may_start(slot.config))
        raise EnvError(trial.error) if is_final else RetriableEnvError(trial.error)
