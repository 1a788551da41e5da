"""What the trials of one run share: the gateway, the budget, and which configs may still go on."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import Call, Config, Manifest, Role
from ownbench.schemas.settings import BudgetSettings
from ownbench.tasks.agents.harnesses import harness_for
from ownbench.tasks.agents.resolve import ResolvedConfig
from ownbench.tasks.llm.budget import Budget, Cap
from ownbench.tasks.llm.failures import Failure
from ownbench.tasks.llm.gateway.grant import TrialGrant
from ownbench.tasks.llm.gateway.preflight import CHECK_SECONDS, check_model, explained
from ownbench.tasks.llm.gateway.server import Gateway
from ownbench.tasks.run.shadow_push import ShadowPusher
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.sandbox.hide_secrets import secrets_hidden
from ownbench.tasks.sandbox.remote import key_variables
from ownbench.tasks.trial.executor import Executor
from ownbench.warehouse.workspace import Workspace

MAX_FAULTS_IN_A_ROW = 9


class RunContext:
    """Not a dataclass, so that Prefect does not look inside it: it holds the keys."""

    def __init__(
        self,
        run_id: str,
        resolved_configs: Sequence[ResolvedConfig],
        gateway: Gateway,
        shadow: ShadowPusher,
        executor: Executor,
        public_url: str | None = None,
    ) -> None:
        self.run_id, self.gateway, self.shadow, self.executor = run_id, gateway, shadow, executor
        self.public_url = public_url
        """Where a remote sandbox reaches the gateway."""
        self._turns = {provider: asyncio.Semaphore(limit) for provider, limit in gateway.concurrency.items()}
        self.resolved_configs = {
            resolved_config.config.config_id: resolved_config for resolved_config in resolved_configs
        }
        self.stopped: dict[str, OwnbenchError] = {}
        """By the config's id."""
        self._faults_in_a_row: Counter[str] = Counter()

    def may_start(self, config: Config) -> bool:
        return config.config_id not in self.stopped and not self.spent_budget()

    def turn_of(self, config: Config) -> AbstractAsyncContextManager[None]:
        """A trial waits for its provider's limit before it starts, so that the wait takes none of the agent's time."""
        return self._turns.get((config.model or "").partition("/")[0]) or nullcontext()

    def spent_budget(self) -> Cap | None:
        spends = any(resolved_config.upstream for resolved_config in self.resolved_configs.values())
        return self.gateway.budget.reached() if spends else None

    def grant_for(
        self, resolved_config: ResolvedConfig, journal: Callable[[Call], None], **facts: Any
    ) -> TrialGrant | None:
        if resolved_config.upstream is None:
            return None
        models = {
            name: settings
            for settings in resolved_config.config_spec.models
            for name in (settings.api_name, settings.model.partition("/")[2])
        }
        call_template = Call(run_id=self.run_id, requested_model="", **facts)
        return TrialGrant(resolved_config.upstream, models, call_template, journal, CHECK_SECONDS)

    def stop_config(self, resolved_config: ResolvedConfig, grant: TrialGrant) -> None:
        if grant.deciding_failure and resolved_config.config.config_id not in self.stopped:
            error = explained(
                grant.deciding_failure, grant.upstream, resolved_config.config.name, resolved_config.config.model or ""
            )
            self.stopped[resolved_config.config.config_id] = error
            reporter.get().warn(error.cause)

    def count_fault(self, config: Config, fault: str | None) -> None:
        """Stops a config after repeated environment errors, or an outage would use up the tries of every trial."""
        self._faults_in_a_row[config.config_id] = self._faults_in_a_row[config.config_id] + 1 if fault else 0
        if self._faults_in_a_row[config.config_id] == MAX_FAULTS_IN_A_ROW:
            cause = f"{config.name} is stopped: {MAX_FAULTS_IN_A_ROW} attempts in a row ended in an error, as {fault}."
            self.stopped.setdefault(config.config_id, OwnbenchError(cause, "fix that, or wait for the provider"))
            reporter.get().warn(cause)

    async def check(self, configs: set[Config]) -> dict[str, str]:
        """Calls each one's model, and stops those that cannot work. Gives the models that answered, by config."""
        chosen = [
            resolved_config for resolved_config in self.resolved_configs.values() if resolved_config.config in configs
        ]
        answers = await asyncio.gather(*(self._check(resolved_config) for resolved_config in chosen))
        return {
            resolved_config.config.name: model for resolved_config, model in zip(chosen, answers, strict=True) if model
        }

    async def _check(self, resolved_config: ResolvedConfig) -> str | None:
        calls: list[Call] = []

        def keep(call: Call) -> None:
            self.gateway.budget.write(call)
            calls.append(call)

        if (grant := self.grant_for(resolved_config, keep, role=Role.CHECK)) is None:
            return None
        await check_model(
            self.gateway,
            grant,
            harness_for(resolved_config.config_spec).api,
            resolved_config.config_spec.models[0].api_name,
        )
        # A model that thinks past the check's few tokens has still shown that the key and the name are right.
        if grant.call_failure is None or grant.call_failure.failure.is_an_answer:
            return calls[-1].model if calls else None
        if grant.call_failure.failure in (Failure.TRANSIENT, Failure.DROPPED, Failure.STALLED):
            reporter.get().warn(
                f"{resolved_config.config.name} goes on, though its check failed ({grant.call_failure})."
            )
        else:
            self.stop_config(resolved_config, grant)
        return None


@contextmanager
def run_context(
    workspace: Workspace,
    run: Manifest,
    resolved_configs: Sequence[ResolvedConfig],
    caps: BudgetSettings,
    executor: Executor,
) -> Iterator[RunContext]:
    settings, afar = (
        workspace.settings(),
        [resolved_config for resolved_config in resolved_configs if resolved_config.config_spec.is_remote],
    )
    upstreams = [resolved_config.upstream for resolved_config in resolved_configs if resolved_config.upstream]
    budget = Budget(workspace, caps if upstreams else BudgetSettings(), run.run_id, run.started_at)
    is_called_from_afar = any(resolved_config.upstream for resolved_config in afar)
    gateway = Gateway(
        budget, settings.concurrency, settings.remote_sandbox.gateway_listen if is_called_from_afar else None
    )
    needed = {
        name
        for resolved_config in afar
        for name in key_variables(resolved_config.config.sandbox, settings.remote_sandbox)
    }
    with ExitStack() as stack:
        shadow = stack.enter_context(ShadowPusher(workspace, settings.shadow))
        stack.enter_context(secrets_hidden({upstream.key_variable for upstream in upstreams}, except_for=needed))
        if upstreams:
            stack.enter_context(gateway)
        yield RunContext(run.run_id, resolved_configs, gateway, shadow, executor, settings.remote_sandbox.gateway_url)
