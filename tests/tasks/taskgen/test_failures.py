import pytest

from ownbench.schemas.records import GateResult
from ownbench.tasks.taskgen.failures import failure_of_gates


def failure(gate, log, *, suspects_recipe=True):
    failed = GateResult(gate=gate, passed=False, detail="Why.", seconds=1, log=log, suspects_recipe=suspects_recipe)
    gates = [failed]
    if gate == "passes_after":
        gates = [
            failed.model_copy(update={"gate": "fails_before", "passed": True}),
            failed.model_copy(update={"log": ""}),
        ]
    return failure_of_gates(gates, lambda it: it.log)


@pytest.mark.parametrize(
    ("gate", "log", "error"),
    [
        (
            "environment_builds",
            "Collecting {name}\n/tmp/{name}/src/_db.c:{n}:10: fatal error: {thing}.h: No such file\nTook {n} s\n",
            "fatal error: mysql.h",
        ),
        ("environment_builds", "Get:{n} libgpg-error0\nE: Unable to locate package {thing}\n", "E: Unable"),
        ("hides_the_future", "line {n}: {thing}: command not found\n", "mysql: command not found"),
        ("fails_before", "== changed: run {name}\nKeyError: '{thing}' in tests/test_{name}.py\n", "KeyError: 'mysql'"),
        (
            "passes_after",
            "ImportError: Failed to import test module: {name}\nE  ModuleNotFoundError: No module named '{thing}'\n"
            "#### Without the reference\nModuleNotFoundError: No module named '{name}'\n",
            "No module named 'mysql'",
        ),
    ],
)
def test_failures_are_the_same_if_their_real_error_is(gate, log, error):
    first, second, other = (
        failure(gate, log.format(name=name, n=n, thing=thing))
        for name, n, thing in [("add", 1, "mysql"), ("greet", 22, "mysql"), ("add", 1, "ldap")]
    )
    assert first == second != other
    assert error in first.summary


def test_a_failure_with_no_error_in_its_log_shows_the_end_of_the_log():
    assert failure("fails_before", "Ran 1 test\nOK\n") == failure("fails_before", "Ran 2 tests\nOK\n")
    assert failure("fails_before", "Ran 1 test\nOK\n").summary.endswith("Ran 1 test\n    OK")


def test_a_failure_of_the_change_itself_is_not_the_recipes():
    assert failure("fails_before", "No module named 'mysql'", suspects_recipe=False) is None
    assert failure("rerun_agrees", "RuntimeError: flaky", suspects_recipe=False) is None
    assert failure("passes_after", "E  AssertionError: assert 'no module named x' == ''\nValueError: 3") is None
