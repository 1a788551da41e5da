"""From a request to a run that is ready for its trials, and the account of one that could not finish."""

from collections.abc import Iterator
from dataclasses import replace

from ownbench.schemas.errors import BudgetSpentError, OwnbenchError, RunCutShortError
from ownbench.schemas.records import Trial
from ownbench.schemas.requests import RunRequest
from ownbench.tasks.agents.resolve import keep_folders
from ownbench.tasks.run.context import RunContext
from ownbench.tasks.run.cost_estimate import retired_models
from ownbench.tasks.run.manifest_diff import changes_since, image_digests, route_of
from ownbench.tasks.run.plan import RunPlan, earlier_runs, plan_run, require_same_versions
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.trial.executor import Executor, LocalExecutor
from ownbench.warehouse.workspace import Workspace


async def install_agents(workspace: Workspace, plan: RunPlan, request: RunRequest, executor: Executor) -> RunPlan:
    """Gives the plan anew, since only an installed program can tell its version."""
    agents = [
        resolved_config.config_spec for resolved_config in plan.resolved_configs if resolved_config.config_spec.is_agent
    ]
    folders = await in_thread(keep_folders, workspace, agents)
    for config_spec in agents:
        await executor.install(workspace, config_spec)
    plan = plan_run(workspace, request, folders) if agents else plan
    require_same_versions(plan)
    return plan


async def check_conditions(workspace: Workspace, plan: RunPlan, context: RunContext, workers: int) -> RunPlan:
    """Completes a new run's manifest, and warns of what has changed. It raises if no trial could start."""
    for warning in retired_models(plan.resolved_configs):
        reporter.get().warn(warning)
    waiting = {trial_spec.config for trial_spec in plan.trials_left(workspace)}
    answering_models = await context.check(waiting)
    if waiting and not any(map(context.may_start, waiting)):
        raise (
            cut_short_error(context, len(plan.trials_left(workspace)))
            if plan.is_resumed
            else _obstacle(context, "ownbench run")
        )
    seen = {
        "images": await in_thread(image_digests, workspace, plan.manifest)
        if isinstance(context.executor, LocalExecutor)
        else {},
        "on_cluster": not isinstance(context.executor, LocalExecutor),
        "concurrency": dict(context.gateway.concurrency),
        "route": await in_thread(route_of, plan.resolved_configs, workspace.settings().egress_service),
        "answering_models": answering_models,
        "workers": workers,
        "limits": plan.manifest.limits.model_copy(update=plan.caps.model_dump()),
    }
    today = plan.manifest.model_copy(update=seen)
    changes = changes_since([plan.manifest] if plan.is_resumed else earlier_runs(workspace), today)
    for change in changes:
        reporter.get().warn(f"since {'this run began' if plan.is_resumed else 'the last run'}, {change}.")
    return plan if plan.is_resumed else replace(plan, manifest=today.model_copy(update={"changes": changes}))


def config_mismatches(trial: Trial, context: RunContext) -> Iterator[str]:
    """Where a trial was not what its config asked for."""
    config, models = (
        context.resolved_configs[trial.config_id].config,
        context.resolved_configs[trial.config_id].config_spec.models,
    )
    if config.effort and trial.answering_model and trial.effort_sent != config.effort:
        yield f"{config.name} asks for the effort {config.effort}, but its harness sends {trial.effort_sent or 'none'}."
    asked = models[0].api_name.rpartition("/")[2] if models else ""
    if trial.answering_model and asked.lower().removesuffix("-latest") not in trial.answering_model.lower():
        yield f"{config.name} asks for {config.model}, but {trial.answering_model} answers."


def cut_short_error(context: RunContext, trials_left: int) -> RunCutShortError:
    resume = f"ownbench run --resume {context.run_id}"
    error = _obstacle(context, resume)
    causes = " ".join(dict.fromkeys([error.cause, *(stop.cause for stop in context.stopped.values())]))
    fix = error.fix if resume in error.fix else f"{error.fix}, then `{resume}`"
    kind = RunCutShortError if context.stopped else BudgetSpentError
    return kind(f"{causes} {trials_left} trial(s) are left, and the rest are kept.", fix, context.run_id)


def _obstacle(context: RunContext, command: str) -> OwnbenchError:
    if spent := context.spent_budget():
        how = (
            "raise `month_usd` in ownbench.toml, then" if spent.setting == "month_usd" else "give a higher --budget to"
        )
        return OwnbenchError(f"the budget is spent ({spent}).", f"{how} `{command}`")
    return next(iter(context.stopped.values()))
