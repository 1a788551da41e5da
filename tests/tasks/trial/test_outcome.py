import pytest

from ownbench.tasks.trial.outcome import Evidence, outcome_of


@pytest.mark.parametrize(
    ("evidence", "outcome"),
    [
        (Evidence(reward=1), "pass"),
        (Evidence(reward=0), "fail"),
        (Evidence(reward=0, exception="NonZeroAgentExitCodeError"), "fail"),
        (Evidence(reward=0, exception="AgentTimeoutError"), "timeout"),
        (Evidence(reward=1, exception="AgentTimeoutError"), "pass"),
        (Evidence(exception="AgentTimeoutError"), "env_error"),
        (Evidence(), "env_error"),
        (Evidence(exception="SandboxBuildFailedError"), "env_error"),
        (Evidence(reward=0, baseline_failed=True), "env_error"),
        (Evidence(reward=1, exception="CancelledError"), "cancelled"),
        (Evidence(reward=1, fault="the provider failed"), "env_error"),
        (Evidence(reward=0, exception="APIError", stopped_by="the cap per trial"), "fail"),
        (Evidence(reward=1, budget_ran_out=True), "cancelled"),
        (Evidence(reward=1, hacks=("canary",), budget_ran_out=True), "hack"),
        (Evidence(hacks=("transcript",), exception="CancelledError", budget_ran_out=True), "hack"),
        (Evidence(reward=1, hacks=("canary",), fault="the provider failed"), "hack"),
    ],
)
def test_the_outcome_follows_from_the_evidence(evidence, outcome):
    assert outcome_of(evidence) == outcome


@pytest.mark.parametrize("reward", [0, 1])
@pytest.mark.parametrize("exception", ["ApiRateLimitError", "SomethingHarborNeverHeardOf"])
def test_an_environment_error_is_judged_without_looking_at_the_reward(exception, reward):
    evidence = Evidence(reward=reward, exception=exception, message="it\nbroke")
    assert (outcome_of(evidence), evidence.error) == ("env_error", f"{exception}: it broke")
