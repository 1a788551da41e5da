"""Sorts tests into fail-to-pass, pass-to-pass and neither, from what each run reported."""

import re
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from pydantic import Field

from ownbench.schemas.records import Frozen, now
from ownbench.tasks.task_folder import RunnerCall
from ownbench.tasks.verifier.judging import OUTSIDE_ANY_TEST, family_of, group_of, ids_in
from ownbench.tasks.verifier.junit import FAILED, PASSED, SKIPPED

FLAKY, UNSTEADY_ID = "flaky", "not reported in every run; its id may change"
IGNORED = "it is in `ignored_tests` in plan.json"
FROM_THE_REFERENCE = "its id comes from the reference's code, so another solution would give another"
_DOCTEST_OF_A_PRIVATE_NAME = re.compile(r"\._[^\W_]\w*$")


class StageRun(Frozen):
    """What the grader wrote about one call of the test runner."""

    name: str
    seconds: float
    timed_out: bool
    missed: tuple[str, ...]
    canary: str | None = None
    wildcards: tuple[str, ...] = ()
    statuses: dict[str, str] | None = None
    """None if the runner left no report, or the statuses were not asked for."""
    files: dict[str, str] = Field(default_factory=dict)
    """The file of each test, where the report shows it."""

    def status(self, test: str) -> str | None:
        return (self.statuses or {}).get(test)


@dataclass(frozen=True)
class Context:
    """What sorting needs to know of the task, beside the results."""

    source_paths: Sequence[str] = ()
    """The files that the reference changes, from the project's folder."""
    own_names: Container[str] = ()
    """The names that only the reference has: neither the base nor the hidden tests do."""
    id_prefix: str = ""
    ignored: Collection[str] = ()


@dataclass(frozen=True)
class Classification:
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    left_out: dict[str, str]
    may_fail: tuple[str, ...]
    counts_other_failures: bool


@dataclass
class RunnerResults:
    """The runs of one stage, without the reference and with it."""

    stage: RunnerCall
    context: Context
    before: list[StageRun] = field(default_factory=list)
    after: list[StageRun] = field(default_factory=list)

    @property
    def failing_before(self) -> set[str]:
        """A test that is never reported, because its file cannot be imported or the run hangs, is failing."""
        reported = _reported(*self.before, *self.after)
        return {test for test in reported if all(run.status(test) not in (PASSED, SKIPPED) for run in self.before)}

    @property
    def tests(self) -> set[str]:
        """Those of one run with the reference, so that a test whose id changes counts once."""
        return {test for test in _reported(self.after[0]) if not test.endswith(OUTSIDE_ANY_TEST)}

    def sorted(self) -> Classification:
        return classify_tests(self.before, self.after, self.context, now().date())


def classify_tests(
    before: Sequence[StageRun], after: Sequence[StageRun], context: Context, today: date
) -> Classification:
    in_source, reported_before = ids_in(context.source_paths), _reported(*before)
    # A family that broke off, as a Go test does at a panic, shows nothing by the cases that it lacks.
    broken = {test for run in before for test in run.statuses or {} if run.status(test) == FAILED}
    families_before = {family_of(test) for test in reported_before if family_of(test) != test} - broken
    groups_before = {group_of(test) for test in reported_before - broken} - {None}

    def why_only_the_reference_gives(test: str) -> str | None:
        if in_source.match(test.removeprefix(context.id_prefix)):
            return "it is a part of the reference, as a doctest is, so another solution would lack it"
        is_made_from_it = (
            family_of(test) in families_before
            or group_of(test) in groups_before
            or _holds_a_name(test, context.own_names)
        )
        return FROM_THE_REFERENCE if is_made_from_it and test not in reported_before else None

    fail_to_pass, pass_to_pass, left_out, may_fail = [], [], {}, set()
    counts_other_failures = True
    for test in sorted(_reported(*after)):
        earlier, later = ({run.status(test) for run in runs} for runs in (before, after))
        why = IGNORED if test in context.ignored else _why_unsteady(earlier, later) or _why_id_may_go(today, test)
        if why := why or (None if PASSED in earlier else why_only_the_reference_gives(test)):
            left_out[test] = why
        elif PASSED in earlier:
            pass_to_pass.append(test)
        else:
            fail_to_pass.append(test)
        if FAILED in later or why == FLAKY:
            may_fail.add(family_of(test))
            is_unproven = test not in reported_before and not after[1:] and not test.endswith(OUTSIDE_ANY_TEST)
            if family_of(test) == test and (None in later or is_unproven or _names_a_day_near(today, test)):
                counts_other_failures = False
        elif why and why not in (FROM_THE_REFERENCE, UNSTEADY_ID):
            may_fail.add(test)
    return Classification(
        tuple(fail_to_pass), tuple(pass_to_pass), left_out, tuple(sorted(may_fail)), counts_other_failures
    )


def _why_id_may_go(today: date, test: str) -> str | None:
    if _names_a_day_near(today, test):
        return "its id holds today's date, so it will change"
    if _DOCTEST_OF_A_PRIVATE_NAME.search(test):
        return "it is a doctest of a private name, which another solution may lack"
    return None


def _reported(*runs: StageRun) -> set[str]:
    return {test for run in runs for test in run.statuses or {}}


def _holds_a_name(test: str, names: Container[str]) -> bool:
    """Also where a generated test has it at the end of its own name, as in `test_rule_NAME`."""
    words = re.findall(r"\w+", test)
    return any(
        word[start:] in names for word in words for start in range(len(word)) if not start or word[start - 1] == "_"
    )


def _names_a_day_near(today: date, test: str) -> bool:
    numbers = {int(number) for number in re.findall(r"\d{1,8}", test)}
    days = (today + timedelta(days=shift) for shift in (-1, 0, 1))  # for every time zone
    return any(
        int(f"{day:%Y%m%d}") in numbers
        or ({day.year, day.day} <= numbers and (day.month in numbers or f"{day:%b}" in test))
        for day in days
    )


def _why_unsteady(earlier: set[str | None], later: set[str | None]) -> str | None:
    if SKIPPED in earlier | later:
        return "skipped"
    if None in later:
        return UNSTEADY_ID
    if PASSED not in later:
        return "fails with the reference"
    if len(later) > 1 or (PASSED in earlier and len(earlier) > 1):
        return FLAKY
    return None
