"""Chooses the newest Python that a project supported on the day of a commit."""

import contextlib
import re
from datetime import date, timedelta

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version
from poetry.core.constraints.version import parse_constraint

from ownbench.tasks.recipes.python.locks import locked_versions
from ownbench.tasks.recipes.python.manifests import Manifests
from ownbench.tasks.recipes.python.tox import Tox
from ownbench.tasks.recipes.python.workflows import set_up_for_tests, tested_pythons

# The grader needs Python 3.8, so older projects get 3.8 too.
RELEASED = {
    "3.8": date(2019, 10, 14),
    "3.9": date(2020, 10, 5),
    "3.10": date(2021, 10, 4),
    "3.11": date(2022, 10, 24),
    "3.12": date(2023, 10, 2),
    "3.13": date(2024, 10, 7),
    "3.14": date(2025, 10, 7),
}
# The oldest pytest that can rewrite assertions on each version of Python.
OLDEST_PYTEST = {
    "3.8": "4.6", "3.9": "4.6", "3.10": "6.2.4", "3.11": "6.2.4", "3.12": "7.3.2", "3.13": "7.3.2", "3.14": "7.3.2",
}  # fmt: skip
# A project that does not name a release is not assumed to work on it until dependencies have caught up.
ADOPTION_DELAY = timedelta(days=180)


def allowed_pythons(*projects: Manifests) -> list[str]:
    """Returns the Python versions that all of the projects accept, oldest first."""
    allowed = [
        version
        for version in RELEASED
        if all(any(f"{version}.{patch}" in _requires_python(p) for patch in (0, 99)) for p in projects)
    ]
    return allowed or list(RELEASED)


def choose_python(base: Manifests, merged: Manifests) -> str:
    allowed = allowed_pythons(base, merged)
    day = merged.snapshot.committed_at.date()
    pinned = re.match(r"\s*(?:cpython[@-])?(3\.\d+)", merged.snapshot.text(".python-version"))
    if pinned and pinned[1] in allowed:
        return pinned[1]
    if named := _declared_pythons(merged):
        supported = [version for version in allowed if version in named and RELEASED[version] <= day]
    else:
        supported = [version for version in allowed if RELEASED[version] + ADOPTION_DELAY <= day]
    pytest = Version(locked_versions(merged).get("pytest", "999"))
    usable = [version for version in supported if Version(OLDEST_PYTEST[version]) <= pytest]
    return usable[-1] if usable else allowed[0]


def fallback_pythons(python: str, allowed: list[str]) -> list[str]:
    """Returns the versions to try on a machine that lacks the chosen Python: the nearest older ones, then newer."""
    place = allowed.index(python)
    return [*reversed(allowed[:place]), *allowed[place + 1 :]]


def _declared_pythons(project: Manifests) -> set[str]:
    classified = re.findall(r"Programming Language :: Python :: (3\.\d+)", project.packaging_text)
    return {*classified, *Tox(project).pythons, *tested_pythons(project.snapshot)} or set_up_for_tests(project.snapshot)


def _requires_python(project: Manifests) -> SpecifierSet:
    in_setup = project.setup_py.text("python_requires") or project.setup_cfg.get(
        "options", "python_requires", fallback=None
    )
    with contextlib.suppress(InvalidSpecifier, ValueError):
        if declared := project.table("project").get("requires-python"):
            return SpecifierSet(declared)
        if in_poetry := project.table("tool", "poetry", "dependencies").get("python"):
            return SpecifierSet(str(parse_constraint(in_poetry)))
        if in_setup:
            return SpecifierSet(in_setup)
    return SpecifierSet()
