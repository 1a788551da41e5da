from ownbench.schemas.records import Config
from ownbench.tasks.run.circuit_breaker import CircuitBreaker


def test_nine_environment_errors_in_a_row_stop_that_config_alone():
    failing, other = (Config(name=name, harness="codex", harness_version="1", sandbox="docker") for name in "ab")
    breaker = CircuitBreaker()
    for error in ["it is down"] * 8 + [None] + ["it is down"] * 8:
        breaker.count_attempt(failing, error)
    breaker.count_attempt(other, "it is down")
    assert not breaker.stopped
    breaker.count_attempt(failing, "it is down")
    assert list(breaker.stopped) == [failing]
    assert "9 attempts in a row" in breaker.stopped[failing].cause
