"""Sorts tests into fail-to-pass, pass-to-pass and neither, from what each run reported."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ownbench.schemas.records import Frozen
from ownbench.tasks.layout import Stage

PASSED, SKIPPED = "passed", "skipped"


class StageRun(Frozen):
    """What the grader wrote about one call of the test runner."""

    name: str
    seconds: float
    timed_out: bool
    missed: tuple[str, ...]
    statuses: dict[str, str] | None
    """None if the runner left no report."""

    def status(self, test: str) -> str | None:
        return (self.statuses or {}).get(test)


@dataclass(frozen=True)
class Sorted:
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    left_out: dict[str, str]


@dataclass
class Evidence:
    """The runs of one stage, without the reference and with it."""

    stage: Stage
    before: list[StageRun] = field(default_factory=list)
    after: list[StageRun] = field(default_factory=list)

    @property
    def failing_before(self) -> set[str]:
        """A test that is never reported, because its file cannot be imported or the run hangs, is failing."""
        reported = {test for run in (*self.before, *self.after) for test in run.statuses or {}}
        return {test for test in reported if all(run.status(test) not in (PASSED, SKIPPED) for run in self.before)}

    def sorted(self) -> Sorted:
        return sort_tests(self.before, self.after)


def sort_tests(before: Sequence[StageRun], after: Sequence[StageRun]) -> Sorted:
    fail_to_pass, pass_to_pass, left_out = [], [], {}
    for test in sorted({test for run in after for test in run.statuses or {}}):
        earlier, later = ({run.status(test) for run in runs} for runs in (before, after))
        if why := _why_left_out(earlier, later):
            left_out[test] = why
        elif PASSED in earlier:
            pass_to_pass.append(test)
        else:
            fail_to_pass.append(test)
    return Sorted(tuple(fail_to_pass), tuple(pass_to_pass), left_out)


def _why_left_out(earlier: set[str | None], later: set[str | None]) -> str | None:
    if SKIPPED in earlier | later:
        return "skipped"
    if None in later:
        return "not reported in every run; its id may change"
    if PASSED not in later:
        return "fails with the reference"
    if len(later) > 1 or (PASSED in earlier and len(earlier) > 1):
        return "flaky"
    return None
