"""Decides which tests in a report count against a solution. The gates classify tests with the same functions."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Iterable

from .junit import FAILED, PASSED

OUTSIDE_ANY_TEST = "(outside any test)"


def family_of(test: str) -> str:
    """Returns the function that a parametrised case or a Go subtest comes from. Any other test is its own family."""
    found = re.fullmatch(r"(?s)([^\[]*?\.(?:Test|Fuzz)\w*)/.*|([^\[]*\w)\[.*\]", test)
    return (found[1] or found[2]) if found else test


def group_of(test: str) -> str | None:
    """Returns the class, file or `describe` block of a Python or JavaScript test, whose name may be generated."""
    found = re.fullmatch(r"(?s)(.*\.[cm]?[jt]sx?::(?:.* > )?).*|((?:\S+: )?[^\s\[]*[.:])test\w*", test)
    return (found[1] or found[2]) if found else None


def ids_in(paths: Iterable[str]) -> re.Pattern[str]:
    """Returns a pattern for the ids of tests inside these source files, which start with a path or a module name."""
    paths = list(paths)
    modules = (re.sub(r"^src/|(/__init__)?\.py$", "", path).replace("/", ".") for path in paths if path.endswith(".py"))
    # Rust's doctests can be named after a file that only includes them.
    starts = ["doctest ", *(rf"{re.escape(path)}(::|$)" for path in paths)]
    starts += [rf"{re.escape(module)}(?!.*\.(tests?[._]|\w+_tests?\.))(\.|$)(?!.*::)" for module in modules]
    return re.compile("|".join(starts))


def missed_tests(call: dict[str, Any], statuses: dict[str, str], agents_own: set[str]) -> list[str]:
    """Returns the expected tests that did not pass, and any other test that fails but does not with the reference.

    Test ids may be generated from the source, as by a loop over a registry. So a test that is not reported is not
    required if its family ran, or if a new test of its group passed in its place.
    """
    may_fail, expected = set(call["may_fail"]), call["fail_to_pass"] + call["pass_to_pass"]
    passed = {test for test, status in statuses.items() if status == PASSED}
    ran = set(map(family_of, passed)) - may_fail
    replacements = Counter(filter(None, map(group_of, passed.difference(expected, may_fail))))

    def has_passed(test: str) -> bool:
        if test in statuses:
            return test in passed
        if group := group_of(test):
            replacements[group] -= 1
            return replacements[group] >= 0
        return family_of(test) != test and family_of(test) in ran

    excused = may_fail.union(expected, agents_own)
    others = [test for test, status in statuses.items() if status == FAILED and call["counts_other_failures"]]
    return [
        *(test for test in expected if not has_passed(test)),
        *(test for test in others if test not in excused and family_of(test) not in may_fail),
    ]
