"""Approved tasks to scored trials."""

from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from ownbench.flows.fan_out import fan_out
from ownbench.flows.steps import holding, load_step, publish, ready_sandbox, tell
from ownbench.schemas.records import Outcome
from ownbench.schemas.requests import RunRequest
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.trial.attempt import run_attempt
from ownbench.tasks.trial.harbor_job import write_harbor_job
from ownbench.tasks.trial.runs import close_run, open_run, plan_run
from ownbench.tasks.trial.slots import MAX_ENV_ERRORS, Slot
from ownbench.warehouse import query


class EnvError(Exception):
    """An attempt ended for a reason that is not the agent's."""


class RetriableEnvError(EnvError):
    """The slot has tries left."""


@flow(name="ownbench run", flow_run_name="run with k={request.k}", persist_result=False)
async def run_trials(workspace: Path, request: RunRequest) -> str:
    """Gives the run's id."""
    with holding(workspace) as held:
        plan = plan_run(held, request)
        run = plan.manifest
        for sandbox in run.sandboxes:
            ready_sandbox(held, sandbox)
        slots = open_run(held, plan)
        for remark in plan.remarks(len(slots)):
            tell(remark)
        write_harbor_job(held, run, finished=False)
        await fan_out("Running trials", _fill, slots, workers=request.workers, news=lambda problem: problem)
        write_harbor_job(held, run, finished=True)
        close_run(held, run)
        await load_step(held)
        with query.connect(held) as database:
            leaderboard = query.standings(database, [run.run_id])
        await publish("leaderboard", f"Run {run.run_id}. Rates run from 0 to 1.", leaderboard)
    return run.run_id


async def _fill(slot: Slot) -> str | None:
    """Gives what went wrong, if the slot is left without a score."""
    try:
        await trial_step(slot)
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
async def trial_step(slot: Slot) -> None:
    slot.workspace.require_space()
    trial = await run_attempt(slot)
    get_run_logger().info("%s: %s", trial.trial_id, trial.outcome)
    if trial.outcome is Outcome.ENV_ERROR:
        # With the engine gone, every other trial would use up its tries too.
        PROVIDERS[slot.config.sandbox].check()
        raise EnvError(trial.error) if slot.is_settled() else RetriableEnvError(trial.error)
