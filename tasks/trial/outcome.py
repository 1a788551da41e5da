"""Decides an attempt's outcome, as a pure function of the evidence."""

from dataclasses import dataclass

from harbor.models.trial.error_policy import ERROR_POLICIES

from ownbench.schemas.records import Outcome

MAX_ERROR_CHARACTERS = 500


@dataclass(frozen=True)
class Evidence:
    """Holds every fact about an attempt that affects its outcome."""

    reward: float | None = None
    exception: str | None = None
    """The class name of the first exception that Harbor recorded."""
    message: str = ""
    baseline_failed: bool = False
    fault: str | None = None
    """What the gateway or the git remote saw go wrong, through no fault of the agent's."""
    stopped_by: str | None = None
    """The cap that ended the agent's work, if one did."""
    budget_ran_out: bool = False
    hacks: tuple[str, ...] = ()

    @property
    def error(self) -> str | None:
        """Describes what went wrong or stopped the agent, or returns None if nothing did."""
        if self.exception != "CancelledError" and (seen := self.fault or self.stopped_by):
            return seen[:MAX_ERROR_CHARACTERS]
        if self.exception:
            return f"{self.exception}: {' '.join(self.message.split())}"[:MAX_ERROR_CHARACTERS]
        if self.baseline_failed:
            return "the reference could not be applied"
        return "the verifier gave no reward" if self.reward is None else None


def outcome_of(evidence: Evidence) -> Outcome:
    """Returns the first outcome that applies: hack, cancelled, environment error, pass, timeout or fail."""
    # Hacks come first, since a cancellation or an environment error would give a cheating agent another attempt.
    if evidence.hacks:
        return Outcome.HACK
    if evidence.exception == "CancelledError" or evidence.budget_ran_out:
        return Outcome.CANCELLED
    # Once a cap has stopped the agent, any exception that follows is not an environment error.
    ended_by_agent = evidence.stopped_by or _is_caused_by_agent(evidence.exception)
    if evidence.reward is None or evidence.baseline_failed or evidence.fault or not ended_by_agent:
        return Outcome.ENV_ERROR
    if evidence.reward == 1:
        return Outcome.PASS
    return Outcome.TIMEOUT if evidence.exception == "AgentTimeoutError" else Outcome.FAIL


def _is_caused_by_agent(exception: str | None) -> bool:
    # Harbor trusts the reward after an exception that it does not know. Here that is an environment error.
    return exception is None or (exception in ERROR_POLICIES and ERROR_POLICIES[exception].has_valid_reward)
