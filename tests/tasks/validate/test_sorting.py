import pytest

from ownbench.tasks.validate.sorting import StageRun, sort_tests

STATUSES = {"p": {"t": "passed"}, "f": {"t": "failed"}, "s": {"t": "skipped"}, "-": {}, "x": None}


def sort(before, after):
    def runs(letters):
        return [StageRun(name="", seconds=0, timed_out=False, missed=(), statuses=STATUSES[key]) for key in letters]

    return sort_tests(runs(before), runs(after))


@pytest.mark.parametrize("before", ["ff", "--", "xx", "f-"])
def test_a_test_that_never_passes_before_and_always_after_is_fail_to_pass(before):
    assert sort(before, "pp").fail_to_pass == ("t",)


def test_a_test_that_always_passes_is_pass_to_pass():
    assert sort("p", "pp").pass_to_pass == ("t",)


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
    lists = sort(before, after)
    assert lists.fail_to_pass == lists.pass_to_pass == ()
    assert why in lists.left_out["t"]
