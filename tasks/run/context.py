"""Holds what the trials of one run share: the gateway, the executor and the circuit breaker."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from ownbench.schemas.records import Call, Config
from ownbench.schemas.settings import BudgetSettings
from ownbench.tasks.agents.resolve import ResolvedConfig
from ownbench.tasks.llm.budget import Budget, Cap
from ownbench.tasks.llm.gateway.grant import TrialGrant
from ownbench.tasks.llm.gateway.preflight import CHECK_SECONDS, explained
from ownbench.tasks.llm.gateway.server import Gateway
from ownbench.tasks.run.circuit_breaker import CircuitBreaker
from ownbench.tasks.run.plan import RunPlan
from ownbench.tasks.run.shadow_push import ShadowPusher
from ownbench.tasks.sandbox.hide_secrets import secrets_hidden
from ownbench.tasks.sandbox.remote import key_variables
from ownbench.tasks.trial.executor import Executor
from ownbench.warehouse.workspace import Workspace


class RunContext:
    """The services and state that every trial of a run uses.

    It holds API keys, so it is not a dataclass: Prefect looks inside those.
    """

    def __init__(
        self, plan: RunPlan, gateway: Gateway, shadow: ShadowPusher, executor: Executor, public_url: str | None
    ) -> None:
        self.run_id, self.gateway, self.shadow, self.executor = plan.manifest.run_id, gateway, shadow, executor
        self.public_url = public_url
        """The address at which a remote sandbox reaches the gateway."""
        self.resolved_configs = {resolved.config.config_id: resolved for resolved in plan.resolved_configs}
        self.breaker = CircuitBreaker()
        self._limits = {provider: asyncio.Semaphore(limit) for provider, limit in gateway.concurrency.items()}

    def may_start(self, config: Config) -> bool:
        """Says whether a trial of the config may start, which it may until the config or the budget is stopped."""
        return config not in self.breaker.stopped and not self.spent_budget()

    def concurrency_limit(self, config: Config) -> AbstractAsyncContextManager[None]:
        """Returns the model provider's limit on trials at a time. A trial waits for it before its clock starts."""
        return self._limits.get((config.model or "").partition("/")[0]) or nullcontext()

    def spent_budget(self) -> Cap | None:
        """Returns the cap that is used up, if there is one and this run calls any model."""
        calls_models = any(resolved.upstream for resolved in self.resolved_configs.values())
        return self.gateway.budget.reached() if calls_models else None

    def grant_for(self, resolved: ResolvedConfig, journal: Callable[[Call], None], **fields: Any) -> TrialGrant | None:
        """Makes the grant with which a config may call its models, or returns None if it has no model."""
        if resolved.upstream is None:
            return None
        models = {
            name: model
            for model in resolved.config_spec.models
            for name in (model.api_name, model.model.partition("/")[2])
        }
        call_template = Call(run_id=self.run_id, requested_model="", **fields)
        return TrialGrant(resolved.upstream, models, call_template, journal, CHECK_SECONDS)

    def stop_config(self, config: Config, grant: TrialGrant) -> None:
        """Stops a config because of the provider error that ended this grant's calls."""
        if failure := grant.deciding_failure:
            self.breaker.stop(config, explained(failure, grant.upstream, config.name, config.model or ""))


@contextmanager
def run_context(workspace: Workspace, plan: RunPlan, executor: Executor) -> Iterator[RunContext]:
    """Starts a run's gateway and shadow pushes, and keeps API keys out of the environment while the run lasts."""
    settings, run = workspace.settings(), plan.manifest
    remote = [resolved for resolved in plan.resolved_configs if resolved.config_spec.is_remote]
    upstreams = [resolved.upstream for resolved in plan.resolved_configs if resolved.upstream]
    budget = Budget(workspace, plan.caps if upstreams else BudgetSettings(), run.run_id, run.started_at)
    listen = settings.remote_sandbox.gateway_listen if any(resolved.upstream for resolved in remote) else None
    gateway = Gateway(budget, settings.concurrency, listen)
    needed = {name for resolved in remote for name in key_variables(resolved.config.sandbox, settings.remote_sandbox)}
    with ExitStack() as stack:
        shadow = stack.enter_context(ShadowPusher(workspace, settings.shadow))
        stack.enter_context(secrets_hidden({upstream.key_variable for upstream in upstreams}, except_for=needed))
        if upstreams:
            stack.enter_context(gateway)
        yield RunContext(plan, gateway, shadow, executor, settings.remote_sandbox.gateway_url)
