from datetime import date

import pytest

from ownbench.tasks.validate.classify import CallReport, TaskFacts, classify_tests

STATUSES = {"p": "passed", "f": "failed", "s": "skipped"}


def classify(before, after, test="t"):
    """Classifies one test from a letter per run: one of STATUSES, `-` if it is unreported, or `x` for no report."""

    def run(letter):
        statuses = {"-": {}, "x": None}.get(letter, {test: STATUSES.get(letter)})
        return CallReport(name="", seconds=0, timed_out=False, missed=(), statuses=statuses)

    source_paths = ["src/calc/core.py", "src/calc/__init__.py"]
    return classify_tests(
        [*map(run, before)], [*map(run, after)], TaskFacts(source_paths, {"_long_haul"}), date(2024, 6, 9)
    )


@pytest.mark.parametrize("before", ["ff", "--", "xx", "f-"])
def test_a_test_that_never_passes_before_and_always_after_is_fail_to_pass(before):
    assert classify(before, "pp").fail_to_pass == ("t",)


def test_a_test_that_always_passes_is_pass_to_pass():
    assert classify("p", "pp").pass_to_pass == ("t",)


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ("ss", "pp", "skipped"),
        ("ff", "ps", "skipped"),
        ("fp", "pp", "flaky"),
        ("pp", "pf", "flaky"),
        ("--", "p-", "its id may change"),
        ("ff", "ff", "fails with the reference"),
        ("pp", "ff", "fails with the reference"),
    ],
)
def test_any_other_test_is_in_neither_list_and_named(before, after, why):
    lists = classify(before, after)
    assert lists.fail_to_pass == lists.pass_to_pass == ()
    assert why in lists.left_out["t"]


@pytest.mark.parametrize("test", ["src/calc/core.py::calc.core.helper", "calc.core.helper", "calc.core"])
def test_a_doctest_that_the_reference_adds_is_not_asked_of_a_solution(test):
    assert "part of the reference" in classify("--", "pp", test).left_out[test]
    assert classify("p", "pp", test).pass_to_pass == (test,)


@pytest.mark.parametrize(
    "test",
    [
        "calc.tests.test_core.T.test_a",
        "tests/test_core.py::t[2024-06-01]",
        "calculus.T.t",
        "calc.core.cart.tests.test_cart.T.t",
    ],
)
def test_a_test_that_only_looks_like_those_is_kept(test):
    assert classify("ff", "pp", test).fail_to_pass == (test,)


@pytest.mark.parametrize("day", ["2024-06-09", "06/10/2024", "20240609", "Sun, 09 Jun 2024"])
def test_an_id_that_holds_today_s_date_is_left_out(day):
    assert "today's date" in classify("p", "pp", f"t[{day}]").left_out[f"t[{day}]"]


def test_a_doctest_of_a_private_name_is_not_asked_of_a_solution():
    assert "private name" in classify("p", "pp", "calc.core._helper").left_out["calc.core._helper"]


@pytest.mark.parametrize(
    "test",
    ["tests/test_a.py::t[_long_haul]", "a.TestRules/_long_haul", "T.test_rule__long_haul", "a.js::_long_haul works"],
)
def test_a_new_id_that_holds_a_name_of_the_reference_is_left_out_but_may_not_fail(test):
    lists = classify("x", "pp", test)
    assert "comes from the reference" in lists.left_out[test]
    assert lists.may_fail == ()


def runs_of(*reports):
    return [CallReport(name="", seconds=0, timed_out=False, missed=(), statuses=report) for report in reports]


def test_a_case_that_the_reference_adds_to_a_family_is_left_out_unless_the_family_broke_off():
    before = {"t[0]": "passed", "a.TestB": "failed", "a.TestB/x": "failed"}
    after = dict.fromkeys([*before, "t[1]", "a.TestB/y"], "passed")
    lists = classify_tests(runs_of(before), runs_of(after, after), TaskFacts(), date(2024, 6, 9))
    assert (list(lists.left_out), lists.fail_to_pass) == (["t[1]"], ("a.TestB", "a.TestB/x", "a.TestB/y"))


def test_what_the_reference_fails_or_skips_may_fail_and_an_unknowable_id_excuses_every_other_failure():
    steady = {"t[0]": "failed", "s[0]": "skipped", "u": "passed"}
    lists = classify_tests(runs_of(steady), runs_of(steady), TaskFacts(), date(2024, 6, 9))
    assert (lists.may_fail, lists.counts_other_failures) == (("s[0]", "t"), True)
    changing = runs_of({"at 1": "failed"}, {"at 2": "failed"})
    assert not classify_tests(changing[:1], changing[1:], TaskFacts(), date(2024, 6, 9)).counts_other_failures
