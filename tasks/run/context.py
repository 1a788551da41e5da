"""What the trials of one run share: the gateway, the budget, and which configs may still go on."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import Call, Config, Manifest, Role
from ownbench.schemas.settings import BudgetSettings
from ownbench.tasks.llm.budget import Budget
from ownbench.tasks.llm.failures import Failure
from ownbench.tasks.llm.gateway.preflight import CHECK_SECONDS, check_model, explained
from ownbench.tasks.llm.gateway.server import Gateway
from ownbench.tasks.llm.gateway.grant import Ticket
from ownbench.tasks.runtime.progress import listener
from ownbench.tasks.sandbox.remote import key_variables
from ownbench.tasks.sandbox.hide_secrets import withholding
from ownbench.tasks.agents.harnesses import agent_for
from ownbench.tasks.agents.resolve import Contender
from ownbench.tasks.run.shadow_push import Shadow
from ownbench.tasks.trial.executor import HERE, Venue
from ownbench.warehouse.workspace import Workspace

MAX_FAULTS_IN_A_ROW = 9


class Rig:
    """Not a dataclass, so that Prefect does not look inside it: it holds the keys."""

    def __init__(
        self,
        run_id: str,
        contenders: Sequence[Contender],
        gateway: Gateway,
        shadow: Shadow,
        venue: Venue = HERE,
        public_url: str | None = None,
    ) -> None:
        self.run_id, self.gateway, self.shadow, self.venue = run_id, gateway, shadow, venue
        self.public_url = public_url
        """Where a remote sandbox reaches the gateway."""
        self._turns = {provider: asyncio.Semaphore(limit) for provider, limit in gateway.concurrency.items()}
        self.contenders = {contender.config.config_id: contender for contender in contenders}
        self.stopped: dict[str, OwnbenchError] = {}
        """By the config's id."""
        self._faults_in_a_row: Counter[str] = Counter()

    def may_start(self, config: Config) -> bool:
        return config.config_id not in self.stopped and not self.spent_budget()

    def turn_of(self, config: Config) -> AbstractAsyncContextManager[None]:
        """A trial waits for its provider's limit before it starts, so that the wait takes none of the agent's time."""
        return self._turns.get((config.model or "").partition("/")[0]) or nullcontext()

    def spent_budget(self) -> str | None:
        spends = any(contender.upstream for contender in self.contenders.values())
        return self.gateway.budget.reached() if spends else None

    def ticket_for(self, contender: Contender, journal: Callable[[Call], None], **facts: Any) -> Ticket | None:
        if contender.upstream is None:
            return None
        models = {
            name: settings
            for settings in contender.cell.models
            for name in (settings.api_name, settings.model.partition("/")[2])
        }
        blank = Call(run_id=self.run_id, requested_model="", **facts)
        return Ticket(contender.upstream, models, blank, journal, CHECK_SECONDS)

    def stop_config(self, contender: Contender, ticket: Ticket) -> None:
        if ticket.deciding_setback and contender.config.config_id not in self.stopped:
            error = explained(
                ticket.deciding_setback, ticket.upstream, contender.config.name, contender.config.model or ""
            )
            self.stopped[contender.config.config_id] = error
            listener.get().warn(error.cause)

    def count_fault(self, config: Config, fault: str | None) -> None:
        """Stops a config after repeated environment errors, or an outage would use up the tries of every trial."""
        self._faults_in_a_row[config.config_id] = self._faults_in_a_row[config.config_id] + 1 if fault else 0
        if self._faults_in_a_row[config.config_id] == MAX_FAULTS_IN_A_ROW:
            cause = f"{config.name} is stopped: {MAX_FAULTS_IN_A_ROW} attempts in a row ended in an error, as {fault}."
            self.stopped.setdefault(config.config_id, OwnbenchError(cause, "fix that, or wait for the provider"))
            listener.get().warn(cause)

    async def check(self, configs: set[Config]) -> dict[str, str]:
        """Calls each one's model, and stops those that cannot work. Gives the models that answered, by config."""
        chosen = [contender for contender in self.contenders.values() if contender.config in configs]
        answers = await asyncio.gather(*(self._check(contender) for contender in chosen))
        return {contender.config.name: model for contender, model in zip(chosen, answers, strict=True) if model}

    async def _check(self, contender: Contender) -> str | None:
        calls: list[Call] = []

        def keep(call: Call) -> None:
            self.gateway.budget.write(call)
            calls.append(call)

        if (ticket := self.ticket_for(contender, keep, role=Role.CHECK)) is None:
            return None
        await check_model(self.gateway, ticket, agent_for(contender.cell).api, contender.cell.models[0].api_name)
        # A model that thinks past the check's few tokens has still shown that the key and the name are right.
        if ticket.setback is None or ticket.setback.failure.is_an_answer:
            return calls[-1].model if calls else None
        if ticket.setback.failure in (Failure.TRANSIENT, Failure.DROPPED, Failure.STALLED):
            listener.get().warn(f"{contender.config.name} goes on, though its check failed ({ticket.setback}).")
        else:
            self.stop_config(contender, ticket)
        return None


@contextmanager
def rigged(
    workspace: Workspace, run: Manifest, contenders: Sequence[Contender], caps: BudgetSettings, venue: Venue = HERE
) -> Iterator[Rig]:
    settings, afar = workspace.settings(), [contender for contender in contenders if contender.cell.is_remote]
    upstreams = [contender.upstream for contender in contenders if contender.upstream]
    budget = Budget(workspace, caps if upstreams else BudgetSettings(), run.run_id, run.started_at)
    is_called_from_afar = any(contender.upstream for contender in afar)
    gateway = Gateway(
        budget, settings.concurrency, settings.remote_sandbox.gateway_listen if is_called_from_afar else None
    )
    needed = {name for contender in afar for name in key_variables(contender.config.sandbox, settings.remote_sandbox)}
    with ExitStack() as stack:
        shadow = stack.enter_context(Shadow(workspace, settings.shadow))
        stack.enter_context(withholding({upstream.key_variable for upstream in upstreams}, except_for=needed))
        if upstreams:
            stack.enter_context(gateway)
        yield Rig(run.run_id, contenders, gateway, shadow, venue, settings.remote_sandbox.gateway_url)
