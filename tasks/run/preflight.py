"""From a request to a run that is ready for its trials, and the account of one that could not finish."""

from collections.abc import Iterator
from dataclasses import replace

from ownbench.schemas.errors import BudgetSpentError, OwnbenchError, RunCutShortError
from ownbench.schemas.records import Trial
from ownbench.schemas.requests import RunRequest
from ownbench.tasks.runtime.progress import listener
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.run.manifest_diff import changes_since, image_digests, route_of
from ownbench.tasks.agents.resolve import keep_folders
from ownbench.tasks.run.cost_estimate import retired_models
from ownbench.tasks.run.context import Rig
from ownbench.tasks.run.plan import RunPlan, earlier_runs, plan_run, require_same_versions
from ownbench.tasks.trial.executor import HERE, Venue
from ownbench.warehouse.workspace import Workspace


async def install_agents(workspace: Workspace, plan: RunPlan, request: RunRequest, venue: Venue = HERE) -> RunPlan:
    """Gives the plan anew, since only an installed program can tell its version."""
    agents = [contender.cell for contender in plan.contenders if contender.cell.is_agent]
    folders = await in_thread(keep_folders, workspace, agents)
    for cell in agents:
        await venue.install(workspace, cell)
    plan = plan_run(workspace, request, folders) if agents else plan
    require_same_versions(plan)
    return plan


async def check_conditions(workspace: Workspace, plan: RunPlan, rig: Rig, workers: int) -> RunPlan:
    """Completes a new run's manifest, and warns of what has changed. It raises if no trial could start."""
    for warning in retired_models(plan.contenders):
        listener.get().warn(warning)
    waiting = {slot.config for slot in plan.slots_left(workspace)}
    answering_models = await rig.check(waiting)
    if waiting and not any(map(rig.may_start, waiting)):
        raise cut_short(rig, len(plan.slots_left(workspace))) if plan.is_resumed else _obstacle(rig, "ownbench run")
    seen = {
        "images": await in_thread(image_digests, workspace, plan.manifest) if rig.venue is HERE else {},
        "on_cluster": rig.venue is not HERE,
        "concurrency": dict(rig.gateway.concurrency),
        "route": await in_thread(route_of, plan.contenders, workspace.settings().egress_service),
        "answering_models": answering_models,
        "workers": workers,
        "limits": plan.manifest.limits.model_copy(update=plan.caps.model_dump()),
    }
    today = plan.manifest.model_copy(update=seen)
    changes = changes_since([plan.manifest] if plan.is_resumed else earlier_runs(workspace), today)
    for change in changes:
        listener.get().warn(f"since {'this run began' if plan.is_resumed else 'the last run'}, {change}.")
    return plan if plan.is_resumed else replace(plan, manifest=today.model_copy(update={"changes": changes}))


def surprises(trial: Trial, rig: Rig) -> Iterator[str]:
    """Where a trial was not what its config asked for."""
    config, models = rig.contenders[trial.config_id].config, rig.contenders[trial.config_id].cell.models
    if config.effort and trial.answering_model and trial.effort_sent != config.effort:
        yield f"{config.name} asks for the effort {config.effort}, but its harness sends {trial.effort_sent or 'none'}."
    asked = models[0].api_name.rpartition("/")[2] if models else ""
    if trial.answering_model and asked.lower().removesuffix("-latest") not in trial.answering_model.lower():
        yield f"{config.name} asks for {config.model}, but {trial.answering_model} answers."


def cut_short(rig: Rig, trials_left: int) -> RunCutShortError:
    resume = f"ownbench run --resume {rig.run_id}"
    error = _obstacle(rig, resume)
    causes = " ".join(dict.fromkeys([error.cause, *(stop.cause for stop in rig.stopped.values())]))
    fix = error.fix if resume in error.fix else f"{error.fix}, then `{resume}`"
    kind = RunCutShortError if rig.stopped else BudgetSpentError
    return kind(f"{causes} {trials_left} trial(s) are left, and the rest are kept.", fix, rig.run_id)


def _obstacle(rig: Rig, command: str) -> OwnbenchError:
    if spent := rig.spent_budget():
        how = "raise `month_usd` in ownbench.toml, then" if "month_usd" in spent else "give a higher --budget to"
        return OwnbenchError(f"the budget is spent ({spent}).", f"{how} `{command}`")
    return next(iter(rig.stopped.values()))
