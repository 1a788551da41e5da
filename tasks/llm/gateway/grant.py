"""What one trial may ask of the gateway, and how its calls have gone."""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ownbench.schemas.records import Call
from ownbench.schemas.settings.agents import ModelSettings
from ownbench.tasks.llm.failures import Failure
from ownbench.tasks.llm.gateway.upstream import Upstream

LOST_SHARE = 0.25
MAX_BACKOFF_SECONDS = 60
MAX_FAILURES_IN_A_ROW = 50
MAX_REFUSALS = 10


class StopReason(StrEnum):
    """Why the gateway ended a trial."""

    TRIAL_CAP = "trial cap"
    BUDGET = "budget"
    PROVIDER = "provider"
    CONFIG = "config"


@dataclass(frozen=True)
class CallFailure:
    failure: Failure
    status: int | None
    said: str
    """Holds no key."""

    def __str__(self) -> str:
        heading = f"{self.failure}, HTTP {self.status}" if self.status else self.failure
        return f"{heading}: {self.said}" if self.said else heading


@dataclass(eq=False)
class TrialGrant:
    upstream: Upstream
    models: dict[str, ModelSettings]
    """By their names on the wire."""
    call_template: Call
    """What the records of its calls have in common."""
    journal: Callable[[Call], None]
    agent_seconds: float
    token: str = field(default_factory=lambda: f"ownbench-{secrets.token_hex(20)}", repr=False)
    stopped: Future[tuple[StopReason, str]] = field(default_factory=Future)
    tool_calls: dict[str, Any] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    refused_model: str | None = None
    """The first that it asked for and may not call."""
    answers: int = 0
    spent_usd: float = 0
    unsure_usd: float = 0
    """The most that its calls of unknown cost can have cost, less those that the provider failed."""
    dearest_call_usd: float = 0
    waited_seconds: float = 0
    """For how long the gateway has held at least one of its calls back."""
    call_failure: CallFailure | None = None
    """The last failure, until a call that was sent after it succeeds."""
    deciding_failure: CallFailure | None = None
    """The same, but as it stood when the ticket was stopped."""
    _lost_seconds: float = 0
    _queued_seconds: float = 0
    _waited_until: float = 0
    _failed_at: float | None = None
    _failures_in_a_row: int = 0

    @property
    def patience_seconds(self) -> float:
        return LOST_SHARE * self.agent_seconds

    def stop(self, why: StopReason, detail: str) -> None:
        if not self.stopped.done():
            self.stopped.set_result((why, detail))

    def refuse(self, reason: str) -> None:
        if reason not in self.refusals and len(self.refusals) < MAX_REFUSALS:
            self.refusals.append(reason)

    def begin_call(self) -> None:
        if self._failed_at is not None:
            # A longer pause was spent on other work.
            self.lose(min(time.monotonic() - self._failed_at, MAX_BACKOFF_SECONDS))
            self._failed_at = None

    def note_wait(self, since: float, *, for_concurrency: bool) -> None:
        """Of several calls that wait side by side, the time counts once."""
        now = time.monotonic()
        seconds, self._waited_until = now - max(since, self._waited_until), now
        self.waited_seconds += seconds
        self._queued_seconds += seconds * for_concurrency
        if self._queued_seconds > self.patience_seconds:
            self.stop(
                StopReason.PROVIDER, f"waiting for the limit in [concurrency] took over {LOST_SHARE:.0%} of its time"
            )

    def pay(self, call: Call, call_failure: CallFailure | None) -> None:
        self.journal(call)
        if call.cost_usd is not None:
            self.spent_usd += call.cost_usd
            self.dearest_call_usd = max(self.dearest_call_usd, call.cost_usd)
        elif not (call_failure and call_failure.failure.is_the_providers):
            self.unsure_usd += call.counted_usd

    def end_call(self, call: Call, call_failure: CallFailure | None) -> None:
        # A call that was already under way does not make up for another's failure. Only a later one can.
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
            if call_failure.failure.is_the_providers:
                self._failed_at = time.monotonic()
                self.lose(call.seconds or 0)
            if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW and call_failure.failure.is_the_providers:
                self.stop(StopReason.PROVIDER, f"{self._failures_in_a_row} calls in a row failed ({call_failure})")

    def fault(self) -> str | None:
        """Once the agent has ended: what, other than the agent, made the trial invalid."""
        if self.stopped.done():
            why, detail = self.stopped.result()
            return detail if why in (StopReason.PROVIDER, StopReason.CONFIG) else None
        if not self.answers and self.call_failure and self.call_failure.failure in (Failure.REQUEST, Failure.CONTEXT):
            return f"the provider took none of the agent's calls ({self.call_failure})"
        if self.call_failure and self.call_failure.failure.is_the_providers:
            return f"the provider failed the agent's last call ({self.call_failure})"
        if not self.answers and self.refusals:
            return f"the gateway took none of the agent's calls: {self.refusals[0]}"
        return None

    def lose(self, seconds: float) -> None:
        self._lost_seconds += seconds
        if self._lost_seconds > self.patience_seconds:
            last = f" ({self.call_failure})" if self.call_failure else ""
            self.stop(
                StopReason.PROVIDER, f"the provider's failures took over {LOST_SHARE:.0%} of the agent's time{last}"
            )
