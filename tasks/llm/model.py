"""A model in one role. Every request is budgeted and recorded, and repeated if its failure may pass."""

import asyncio
import json
import os
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from http import HTTPStatus

from ownbench.schemas.errors import ModelUnavailableError, OwnbenchError, PromptRefusedError, UsageError
from ownbench.schemas.records import Call, Role
from ownbench.schemas.settings import Settings
from ownbench.schemas.settings.agents import ModelSettings
from ownbench.tasks.llm.budget import Budget
from ownbench.tasks.llm.catalog import retirement_notice
from ownbench.tasks.llm.failures import Failure, ProviderError
from ownbench.tasks.llm.messages import MAX_OUTPUT_TOKENS, Message, Reply
from ownbench.tasks.llm.prices import ceiling_usd, cost_of
from ownbench.tasks.runtime.progress import reporter
from ownbench.warehouse.workspace import Workspace

RETRY_SECONDS = (1, 4, 15, 40)
MAX_RETRY_SECONDS = 120


@dataclass(frozen=True)
class Model:
    role: Role
    settings: ModelSettings
    budget: Budget

    async def ask(self, task_id: str, messages: Sequence[Message], tools: Sequence[Message]) -> Reply:
        pauses = iter(RETRY_SECONDS)
        while True:
            try:
                return await self._ask_once(task_id, messages, tools)
            except ProviderError as error:
                if not error.failure.may_pass or (pause := next(pauses, None)) is None:
                    raise self._explained(error) from None
                await asyncio.sleep(min(max(pause, error.retry_seconds), MAX_RETRY_SECONDS))

    async def _ask_once(self, task_id: str, messages: Sequence[Message], tools: Sequence[Message]) -> Reply:
        ceiling = ceiling_usd(len(json.dumps([messages, tools])), MAX_OUTPUT_TOKENS, self.settings)
        call = partial(
            Call,
            call_id=uuid.uuid4().hex[:12],
            role=self.role,
            task_id=task_id,
            build_id=self.budget.scope_id,
            requested_model=self.settings.model,
        )
        async with self.budget.reserving(ceiling or 0):
            from ownbench.tasks.llm.litellm_client import send

            self.budget.write(call(error=Failure.UNFINISHED, ceiling_usd=ceiling))
            try:
                reply = await send(self.settings, messages, tools)
            except ProviderError as error:
                at_most = ceiling if error.may_be_billed else 0
                self.budget.record(call(status=error.status, error=error.failure, ceiling_usd=at_most))
                raise
            except asyncio.CancelledError:
                self.budget.record(call(error="cancelled", ceiling_usd=ceiling))
                raise
            cost = reply.tokens and cost_of(reply.tokens, self.settings, reply.model)
            self.budget.record(
                call(
                    status=HTTPStatus.OK,
                    error=Failure.PROMPT if reply.is_refusal else None,
                    model=reply.model,
                    cost_usd=cost.usd if cost else None,
                    ceiling_usd=ceiling,
                    prices_version=cost.prices_version if cost else None,
                    **asdict(reply.tokens) if reply.tokens else {},
                )
            )
        if reply.is_refusal:
            raise ProviderError(Failure.PROMPT, HTTPStatus.OK, "it answered with a refusal")
        return reply

    def _explained(self, error: ProviderError) -> Exception:
        model, table = self.settings.model, f"under [{self.role}] in ownbench.toml"
        match error.failure:
            case failure if failure.may_pass:
                return ModelUnavailableError(f"{model} failed {len(RETRY_SECONDS) + 1} times in a row ({error.said})")
            case Failure.PROMPT | Failure.CONTEXT | Failure.OUTPUT:
                return PromptRefusedError(f"{model} would not take the prompt ({error.said})")
            case Failure.KEY:
                # What a provider says of a wrong key often quotes a part of it.
                variable = self.settings.key_variable or "the provider's usual variable"
                return OwnbenchError(
                    f"the key for {model}, the {self.role}, is missing or was refused.",
                    f"put a key that may use that model in {variable}, or name another as `key_variable` {table}",
                )
            case Failure.MODEL:
                return UsageError(
                    f"the provider has no model {model}, or has nothing at that address.",
                    f"correct `model` or `endpoint` {table}",
                )
            case Failure.ACCOUNT:
                return OwnbenchError(
                    f"the account for {model}, the {self.role}, has no credit or is at a spend limit: {error.said}",
                    "add credit or raise the limit with the provider, then run the same command again",
                )
            case _:
                return OwnbenchError(
                    f"{model}, the {self.role}, cannot be used: {error.said}",
                    f"check your account with the provider, and that `model` {table} names one that can call tools",
                )


def models_for(workspace: Workspace, build_id: str) -> dict[Role, Model]:
    """The author and the reviewer, where they are set, sharing one budget."""
    settings = workspace.settings()
    budget = Budget(workspace, settings.budget, build_id)
    models = {role: Model(role, chosen, budget) for role, chosen in model_settings(settings).items()}
    for role, model in models.items():
        if notice := retirement_notice(model.settings):
            reporter.get().warn(f"the {role} is {notice}")
    return models


def model_settings(settings: Settings) -> dict[Role, ModelSettings]:
    """The models that are set, once it is known that each has its key and can be held to the budget."""
    both = {Role.AUTHOR: settings.author, Role.REVIEWER: settings.reviewer}
    chosen = {role: model for role, model in both.items() if model}
    for role, model in chosen.items():
        if settings.budget.is_set and ceiling_usd(1, 1, model) is None:
            raise UsageError(
                f"no price is known for {model.model}, so the [budget] cannot hold the {role} to it.",
                f"check the name, or add its prices under [{role}] in ownbench.toml, as in "
                "prices_per_mtok = { input_usd = 3, output_usd = 15 }",
            )
        key = os.environ.get(model.key_variable, "").strip() if model.key_variable else None
        if key is not None and not (key and key.isascii() and key.isprintable()):
            raise UsageError(
                f"{model.key_variable}, which is to hold the {role}'s key, is unset, empty or not one line of ASCII.",
                f"export the key as {model.key_variable}, or take [{role}] out of ownbench.toml",
            )
    return chosen
