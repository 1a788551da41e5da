"""Gives one attempt access to the gateway, and notes what the gateway saw of it."""

import asyncio
from functools import partial

from harbor.models.task.config import TaskConfig

from ownbench.schemas.records import Role
from ownbench.tasks.agents.harnesses import GatewayAddress, harness_for
from ownbench.tasks.llm.gateway.grant import StopReason
from ownbench.tasks.run.context import RunContext
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.trial.agent_hooks import AgentSetup, SandboxReport
from ownbench.tasks.trial.git_remote import HUNG
from ownbench.tasks.trial.observations import Observations
from ownbench.tasks.trial.record import WAITED
from ownbench.tasks.trial.spec import TrialSpec
from ownbench.tasks.trial.transcript import actions_in
from ownbench.warehouse import store
from ownbench.warehouse.store.run_files import JOURNAL

# A response that the agent has abandoned is read for this much longer, since its token counts come at its end.
GRACE_SECONDS = 60


class GatewaySession:
    """The gateway's side of one attempt by a real agent. It stays in the flow's process, wherever the sandbox is."""

    def __init__(self, context: RunContext, spec: TrialSpec, attempt: int) -> None:
        self._context, self._spec, self._folder = context, spec, spec.folder(attempt)
        self._resolved = resolved = context.resolved_configs[spec.config.config_id]
        self._grant = context.grant_for(
            resolved,
            partial(store.append, self._folder / JOURNAL),
            role=Role.AGENT,
            task_id=spec.task.task_id,
            trial_id=spec.trial_id(attempt),
        )
        self.setup = AgentSetup(
            resolved.config_spec,
            resolved.files,
            resolved.folder,
            context.shadow.picks(spec.task.task_id),
        )
        self.address: GatewayAddress | None = None
        if self._grant:
            url = context.public_url if resolved.config_spec.is_remote else context.gateway.url
            self.address = GatewayAddress(str(url).rstrip("/"), self._grant.token)

    def open(self) -> None:
        """Makes the attempt's token valid at the gateway."""
        if self._grant:
            config = TaskFolder(self._spec.workspace.task_folder(self._spec.task)).config
            if seconds := TaskConfig.model_validate_toml(config.read_text(encoding="utf-8")).agent.timeout_sec:
                self._grant.agent_seconds = seconds
            self._context.gateway.admit(self._grant)

    async def close(self) -> None:
        """Revokes the attempt's token."""
        if self._grant:
            await self._context.gateway.expire(self._grant)

    async def until_stopped(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._grant.stopped) if self._grant else asyncio.Future())

    async def agent_ended(self) -> None:
        if self._grant:
            await self._context.gateway.expire(self._grant, min(GRACE_SECONDS, 2 * self._grant.patience_seconds))

    def report(self, seen: SandboxReport) -> None:
        if (grant := self._grant) and grant.waited_seconds:
            store.write_atomically(self._folder / WAITED, f"{grant.waited_seconds:.3f}\n")
        if grant and grant.refused_model:
            reporter.get().warn(
                f"{self._spec.config.name} asked for {grant.refused_model}, which the gateway refused. To allow it, "
                f'add extra_models = ["{grant.upstream.provider}/{grant.refused_model}"] to its [[config]].'
            )
        self._observations(seen).keep(self._folder)

    def _observations(self, seen: SandboxReport) -> Observations:
        pushes = seen.pushes
        hung = f"a push to the sandbox's remote failed: {HUNG}" if any(push.error == HUNG for push in pushes) else None
        if (grant := self._grant) is None:
            return Observations(fault=hung, pushes=pushes)
        stop, detail = grant.stopped.result() if grant.stopped.done() else (None, None)
        if stop is StopReason.CONFIG:
            self._context.stop_config(self._spec.config, grant)
        cut_off = "the sandbox lost its connection to the gateway" if seen.was_cut_off else None
        # From a remote sandbox, nothing else shows whether the gateway could be reached.
        must_call = harness_for(self._resolved.config_spec).always_calls or self._resolved.config_spec.is_remote
        never_began = must_call and not (stop or grant.answers or grant.call_failure)
        fault = grant.fault() or cut_off or hung or ("the agent never called its model" if never_began else None)
        self._context.breaker.count_attempt(self._spec.config, fault)
        return Observations(
            stop=stop,
            stop_detail=detail,
            fault=fault,
            refusals=tuple(grant.refusals),
            actions=tuple(actions_in(grant.tool_calls.values())),
            pushes=pushes,
        )
