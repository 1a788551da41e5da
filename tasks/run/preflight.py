"""Checks that a planned run can work before its first trial: keys, sandboxes, agents and models."""

import asyncio
from dataclasses import replace

from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Call, Role, SandboxKind
from ownbench.schemas.requests import RunRequest
from ownbench.tasks.agents.harnesses import harness_for
from ownbench.tasks.agents.resolve import ResolvedConfig, keep_folders, resolve_config
from ownbench.tasks.llm.failures import Failure
from ownbench.tasks.llm.gateway.preflight import check_model
from ownbench.tasks.run.conditions import image_digests, route_of
from ownbench.tasks.run.context import RunContext
from ownbench.tasks.run.cost_estimate import retired_models
from ownbench.tasks.run.lifecycle import cannot_start_error
from ownbench.tasks.run.manifest_diff import changes_since
from ownbench.tasks.run.plan import RunPlan, earlier_runs, plan_run, with_installed_configs
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.sandbox import PROVIDERS, remote
from ownbench.tasks.trial.executor import Executor
from ownbench.warehouse.workspace import Workspace


def plan_and_check(workspace: Workspace, request: RunRequest) -> RunPlan:
    """Plans a run, and raises if an API key or a sandbox that it needs is missing. It calls no model."""
    plan, settings = plan_run(workspace, request), workspace.settings().remote_sandbox
    plan.require_keys()
    for kind in () if plan.on_cluster else plan.manifest.sandboxes:  # a cluster's workers check their own
        PROVIDERS[kind].check()
    for resolved in plan.resolved_configs:
        if isinstance(sandbox := resolved.config.sandbox, SandboxKind):
            continue
        if resolved.upstream and not settings.gateway_url:
            raise UsageError(
                f"{resolved.config.name} runs in the {sandbox} sandbox, which has no way to the gateway.",
                "set `gateway_url` under [remote_sandbox] to a public address that leads to `gateway_listen`",
            )
        remote.check(sandbox, settings)
    return plan


async def install_agents(workspace: Workspace, plan: RunPlan, executor: Executor) -> RunPlan:
    """Installs the run's agents, and returns the plan with their versions, which only an installed agent can tell."""
    specs = [resolved.config_spec for resolved in plan.resolved_configs]
    agents = [spec for spec in specs if spec.is_agent]
    folders = await in_thread(keep_folders, workspace, agents)
    for spec in agents:
        await executor.install(workspace, spec)
    installed = tuple(resolve_config(workspace, spec, folders.get(spec.name)) for spec in specs)
    return with_installed_configs(workspace, plan, installed)


async def check_conditions(workspace: Workspace, plan: RunPlan, context: RunContext, workers: int) -> RunPlan:
    """Calls each model once, notes the run's conditions in its manifest, and warns of those that have changed.

    Raises if no trial could start.
    """
    for warning in retired_models(plan.resolved_configs):
        reporter.get().warn(warning)
    waiting = {spec.config for spec in plan.trials_left(workspace)}
    checked = [resolved for resolved in plan.resolved_configs if resolved.config in waiting]
    answers = await asyncio.gather(*(_check_model(resolved, context) for resolved in checked))
    if waiting and not any(map(context.may_start, waiting)):
        raise cannot_start_error(workspace, plan, context)
    conditions = {
        "images": {} if plan.on_cluster else await in_thread(image_digests, workspace, plan.manifest),
        "on_cluster": plan.on_cluster,
        "concurrency": dict(context.gateway.concurrency),
        "route": await in_thread(route_of, plan.resolved_configs, workspace.settings().egress_service),
        "answering_models": {it.config.name: model for it, model in zip(checked, answers, strict=True) if model},
        "workers": workers,
        "limits": plan.manifest.limits.model_copy(update=plan.caps.model_dump()),
    }
    today = plan.manifest.model_copy(update=conditions)
    changes = changes_since([plan.manifest] if plan.is_resumed else earlier_runs(workspace), today)
    for change in changes:
        reporter.get().warn(f"since {'this run began' if plan.is_resumed else 'the last run'}, {change}.")
    return plan if plan.is_resumed else replace(plan, manifest=today.model_copy(update={"changes": changes}))


async def _check_model(resolved: ResolvedConfig, context: RunContext) -> str | None:
    """Makes one small call to a config's model, and stops the config if it cannot work. Returns the answering model."""
    calls: list[Call] = []

    def keep(call: Call) -> None:
        context.gateway.budget.write(call)
        calls.append(call)

    if (grant := context.grant_for(resolved, keep, role=Role.CHECK)) is None:
        return None
    spec = resolved.config_spec
    await check_model(context.gateway, grant, harness_for(spec).api, spec.models[0].api_name)
    # A model that thinks past the check's few tokens has still shown that the key and the name are right.
    if grant.call_failure is None or grant.call_failure.failure.is_an_answer:
        return calls[-1].model if calls else None
    if grant.call_failure.failure in (Failure.TRANSIENT, Failure.DROPPED, Failure.STALLED):
        reporter.get().warn(
            f"{spec.name} is run anyway, though a test call to its model failed ({grant.call_failure})."
        )
    else:
        context.stop_config(resolved.config, grant)
    return None
