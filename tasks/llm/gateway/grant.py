"""Tracks what one trial may ask of the gateway, and how its model calls have gone."""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ownbench.schemas.records import Call
from ownbench.schemas.settings.agents import ModelSettings
from ownbench.tasks.llm.failures import Failure, ProviderError
from ownbench.tasks.llm.gateway.upstream import Upstream

LOST_SHARE = 0.25
MAX_BACKOFF_SECONDS = 60
MAX_FAILURES_IN_A_ROW = 50
MAX_REFUSALS = 10


class StopReason(StrEnum):
    """Names the reasons for which the gateway ends a trial."""

    TRIAL_CAP = "trial cap"
    BUDGET = "budget"
    PROVIDER = "provider"
    CONFIG = "config"


@dataclass(eq=False)
class TrialGrant:
    """Holds one trial's token and allowed models, and tracks its spending, failed calls and lost time."""

    upstream: Upstream
    models: dict[str, ModelSettings]
    """The models that the trial may call, by the name that a request uses."""
    call_template: Call
    """The fields that all of the trial's call records share."""
    journal: Callable[[Call], None]
    agent_seconds: float
    token: str = field(default_factory=lambda: f"ownbench-{secrets.token_hex(20)}", repr=False)
    stopped: Future[tuple[StopReason, str]] = field(default_factory=Future)
    tool_calls: dict[str, Any] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    refused_model: str | None = None
    """The first model that the agent asked for and was not allowed to call."""
    answers: int = 0
    spent_usd: float = 0
    unknown_cost_usd: float = 0
    """The most that the calls of unknown cost can have cost, not counting the model provider's failures."""
    costliest_call_usd: float = 0
    waited_seconds: float = 0
    """The time during which the gateway has kept at least one of the trial's calls waiting."""
    call_failure: ProviderError | None = None
    """The latest failure. It is cleared when a call that was sent after it succeeds."""
    deciding_failure: ProviderError | None = None
    """The value of `call_failure` at the moment when the trial was stopped."""
    _lost_seconds: float = 0
    _queued_seconds: float = 0
    _waited_until: float = 0
    _failed_at: float | None = None
    _failures_in_a_row: int = 0

    @property
    def patience_seconds(self) -> float:
        """Returns how much time the agent may lose to failures, or to queueing, before the trial is stopped."""
        return LOST_SHARE * self.agent_seconds

    def stop(self, why: StopReason, detail: str) -> None:
        if not self.stopped.done():
            self.stopped.set_result((why, detail))

    def refuse(self, reason: str) -> None:
        if reason not in self.refusals and len(self.refusals) < MAX_REFUSALS:
            self.refusals.append(reason)

    def begin_call(self) -> None:
        if self._failed_at is not None:
            # The pause since the failure counts as backoff. Anything beyond the maximum was other work.
            self.add_lost_time(min(time.monotonic() - self._failed_at, MAX_BACKOFF_SECONDS))
            self._failed_at = None

    def note_wait(self, since: float, *, for_concurrency: bool) -> None:
        """Adds the time that a call has waited. When several calls wait together, the time counts once."""
        now = time.monotonic()
        seconds, self._waited_until = now - max(since, self._waited_until), now
        self.waited_seconds += seconds
        self._queued_seconds += seconds * for_concurrency
        if self._queued_seconds > self.patience_seconds:
            self.stop(
                StopReason.PROVIDER,
                f"waiting for the [concurrency] limit took over {LOST_SHARE:.0%} of the agent's time",
            )

    def record_cost(self, call: Call, call_failure: ProviderError | None) -> None:
        self.journal(call)
        if call.cost_usd is not None:
            self.spent_usd += call.cost_usd
            self.costliest_call_usd = max(self.costliest_call_usd, call.cost_usd)
        elif not (call_failure and call_failure.failure.is_provider_fault):
            self.unknown_cost_usd += call.counted_usd

    def end_call(self, call: Call, call_failure: ProviderError | None) -> None:
        """Notes how a call ended, and stops the trial after a fatal failure or too many failures in a row."""
        # Only a call that was sent after a failure clears it, not one that was already in flight.
        if call_failure or self._failed_at is None:
            self.call_failure = call_failure
        if not self.stopped.done():
            self.deciding_failure = self.call_failure
        if call_failure is None or call_failure.failure.is_an_answer:
            self.answers, self._failures_in_a_row = self.answers + 1, 0
        elif call_failure.failure.stops_the_config:
            self.stop(StopReason.CONFIG, str(call_failure))
        else:
            self._failures_in_a_row += 1
            if call_failure.failure.is_provider_fault:
                self._failed_at = time.monotonic()
                self.add_lost_time(call.seconds or 0)
            if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW and call_failure.failure.is_provider_fault:
                self.stop(StopReason.PROVIDER, f"{self._failures_in_a_row} calls in a row failed ({call_failure})")

    def fault(self) -> str | None:
        """Returns why the trial is invalid through no fault of the agent, if it is. Call it after the agent ends."""
        if self.stopped.done():
            why, detail = self.stopped.result()
            return detail if why in (StopReason.PROVIDER, StopReason.CONFIG) else None
        if not self.answers and self.call_failure and self.call_failure.failure in (Failure.REQUEST, Failure.CONTEXT):
            return f"the model provider accepted none of the agent's calls ({self.call_failure})"
        if self.call_failure and self.call_failure.failure.is_provider_fault:
            return f"the model provider failed the agent's last call ({self.call_failure})"
        if not self.answers and self.refusals:
            return f"the gateway accepted none of the agent's calls: {self.refusals[0]}"
        return None

    def add_lost_time(self, seconds: float) -> None:
        """Adds time lost to the model provider's failures, and stops the trial if the total is too high."""
        self._lost_seconds += seconds
        if self._lost_seconds > self.patience_seconds:
            last = f" ({self.call_failure})" if self.call_failure else ""
            self.stop(
                StopReason.PROVIDER,
                f"the model provider's failures took over {LOST_SHARE:.0%} of the agent's time{last}",
            )
