"""Decides from a report which tests count against a solution. The gates sort tests by the same terms."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Iterable

from .junit import FAILED, PASSED

OUTSIDE_ANY_TEST = "(outside any test)"


def family_of(test: str) -> str:
    """The function that a parametrised case or a Go subtest comes from. Any other test is its own family."""
    found = re.fullmatch(r"(?s)([^\[]*?\.(?:Test|Fuzz)\w*)/.*|([^\[]*\w)\[.*\]", test)
    return (found[1] or found[2]) if found else test


def group_of(test: str) -> str | None:
    """The class, file or `describe` block of a Python or JavaScript test, where a loop may have made its name."""
    found = re.fullmatch(r"(?s)(.*\.[cm]?[jt]sx?::(?:.* > )?).*|((?:\S+: )?[^\s\[]*[.:])test\w*", test)
    return (found[1] or found[2]) if found else None


def ids_in(paths: Iterable[str]) -> re.Pattern[str]:
    """Matches the id of a test in one of these source files, whether it starts with the path or with the module."""
    paths = list(paths)
    modules = (re.sub(r"^src/|(/__init__)?\.py$", "", path).replace("/", ".") for path in paths if path.endswith(".py"))
    # Rust's doctests can be named after a file that only includes them.
    starts = ["doctest ", *(rf"{re.escape(path)}(::|$)" for path in paths)]
    starts += [rf"{re.escape(module)}(?!.*\.(tests?[._]|\w+_tests?\.))(\.|$)(?!.*::)" for module in modules]
    return re.compile("|".join(starts))


def missed_tests(stage: dict[str, Any], statuses: dict[str, str], agents_own: set[str]) -> list[str]:
    """The expected tests that did not pass, and any other that fails although it does not with the reference.

    Ids may be made from the source, as over a registry. So a test that is not reported is not required if its family
    ran, or if a new test of its group passed in its place.
    """
    may_fail, expected = set(stage["may_fail"]), stage["fail_to_pass"] + stage["pass_to_pass"]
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
    others = [test for test, status in statuses.items() if status == FAILED and stage["counts_other_failures"]]
    return [
        *(test for test in expected if not has_passed(test)),
        *(test for test in others if test not in excused and family_of(test) not in may_fail),
    ]
