"""Decides from a report which tests count against a solution. The gates sort tests by the same terms."""

from __future__ import annotations

import re
from typing import Any, Iterable

from .junit import FAILED, PASSED

OUTSIDE_ANY_TEST = "(outside any test)"


def family_of(test: str) -> str:
    """The function that a parametrised case or a Go subtest comes from. Any other test is its own family."""
    found = re.fullmatch(r"(?s)([^\[]*?\.(?:Test|Fuzz)\w*)/.*|([^\[]*\w)\[.*\]", test)
    return (found[1] or found[2]) if found else test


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

    The cases of a family may be made from the source, as over a registry. So one that is not reported is not
    required, provided that the family ran and none of it fails.
    """
    may_fail = set(stage["may_fail"])
    ran = {family_of(test) for test, status in statuses.items() if status == PASSED} - may_fail
    expected = stage["fail_to_pass"] + stage["pass_to_pass"]

    def has_passed(test: str) -> bool:
        if test in statuses:
            return statuses[test] == PASSED
        return family_of(test) != test and family_of(test) in ran

    excused = may_fail.union(expected, agents_own)
    others = [test for test, status in statuses.items() if status == FAILED and stage["counts_other_failures"]]
    return [
        *(test for test in expected if not has_passed(test)),
        *(test for test in others if test not in excused and family_of(test) not in may_fail),
    ]
