"""A trial's outcome, as one pure function of the evidence."""

from dataclasses import dataclass

from harbor.models.trial.error_policy import ERROR_POLICIES

from ownbench.schemas.records import Outcome

MAX_ERROR_CHARACTERS = 500


@dataclass(frozen=True)
class Evidence:
    reward: float | None = None
    exception: str | None = None
    """The class of the first exception that Harbor recorded."""
    message: str = ""
    baseline_failed: bool = False

    @property
    def error(self) -> str | None:
        if self.exception:
            return f"{self.exception}: {' '.join(self.message.split())}"[:MAX_ERROR_CHARACTERS]
        if self.baseline_failed:
            return "the reference could not be applied"
        return "the verifier gave no reward" if self.reward is None else None


def judge(evidence: Evidence) -> Outcome:
    if evidence.exception == "CancelledError":
        return Outcome.CANCELLED
    if evidence.reward is None or evidence.baseline_failed or not _is_the_agents_doing(evidence.exception):
        return Outcome.ENV_ERROR
    if evidence.reward == 1:
        return Outcome.PASS
    return Outcome.TIMEOUT if evidence.exception == "AgentTimeoutError" else Outcome.FAIL


def _is_the_agents_doing(exception: str | None) -> bool:
    # Harbor trusts the reward after an exception that it does not know. Here that is the environment's fault.
    return exception is None or (exception in ERROR_POLICIES and ERROR_POLICIES[exception].has_valid_reward)
