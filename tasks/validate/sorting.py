"""Sorts tests into fail-to-pass, pass-to-pass and neither, from what each run reported."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from ownbench.schemas.records import Frozen, now
from ownbench.tasks.layout import Stage

PASSED, SKIPPED = "passed", "skipped"


class StageRun(Frozen):
    """What the grader wrote about one call of the test runner."""

    name: str
    seconds: float
    timed_out: bool
    missed: tuple[str, ...]
    canary: str | None = None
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
    source_paths: Sequence[str]
    id_prefix: str
    ignored: Collection[str]
    before: list[StageRun] = field(default_factory=list)
    after: list[StageRun] = field(default_factory=list)
    takes_a_canary: bool = False

    @property
    def failing_before(self) -> set[str]:
        """A test that is never reported, because its file cannot be imported or the run hangs, is failing."""
        reported = {test for run in (*self.before, *self.after) for test in run.statuses or {}}
        return {test for test in reported if all(run.status(test) not in (PASSED, SKIPPED) for run in self.before)}

    def sorted(self) -> Sorted:
        return sort_tests(self.before, self.after, self.source_paths, now().date(), self.id_prefix, self.ignored)


def sort_tests(
    before: Sequence[StageRun],
    after: Sequence[StageRun],
    source_paths: Sequence[str],
    today: date,
    id_prefix: str = "",
    ignored: Collection[str] = (),
) -> Sorted:
    """`source_paths` are the files that the reference changes."""
    in_source = _ids_in(source_paths)
    fail_to_pass, pass_to_pass, left_out = [], [], {}
    for test in sorted({test for run in after for test in run.statuses or {}}):
        earlier, later = ({run.status(test) for run in runs} for runs in (before, after))
        if test in ignored:
            left_out[test] = "it is in `ignored_tests` in plan.json"
        elif why := _why_left_out(earlier, later):
            left_out[test] = why
        elif _names_a_day_near(today, test):
            left_out[test] = "its id holds today's date, so it will change"
        elif PASSED in earlier:
            pass_to_pass.append(test)
        elif in_source.match(test.removeprefix(id_prefix)):
            left_out[test] = "it is a part of the reference, as a doctest is, so another solution would lack it"
        else:
            fail_to_pass.append(test)
    return Sorted(tuple(fail_to_pass), tuple(pass_to_pass), left_out)


def _ids_in(paths: Sequence[str]) -> re.Pattern[str]:
    """Matches the id of a test in one of these files, whether it starts with the path or with the module."""
    modules = (re.sub(r"^src/|(/__init__)?\.py$", "", path).replace("/", ".") for path in paths if path.endswith(".py"))
    # Rust's doctests are never among the hidden tests, and can be named after a file that only includes them.
    starts = ["doctest ", *(rf"{re.escape(path)}::" for path in paths)]
    starts += [rf"{re.escape(module)}(?!.*\.(tests?[._]|\w+_tests?\.))(\.|$)(?!.*::)" for module in modules]
    return re.compile("|".join(starts) or "(?!)")


def _names_a_day_near(today: date, test: str) -> bool:
    numbers = {int(number) for number in re.findall(r"\d{1,8}", test)}
    days = (today + timedelta(days=shift) for shift in (-1, 0, 1))  # for every time zone
    return any(
        int(f"{day:%Y%m%d}") in numbers
        or ({day.year, day.day} <= numbers and (day.month in numbers or f"{day:%b}" in test))
        for day in days
    )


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
