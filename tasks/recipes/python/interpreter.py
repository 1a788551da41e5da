"""Chooses the newest Python that a project supported on the day of a commit."""

import contextlib
import re
from datetime import date, timedelta

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from poetry.core.constraints.version import parse_constraint

from ownbench.tasks.recipes.python.manifests import Manifests

RELEASED = {
    "3.8": date(2019, 10, 14),
    "3.9": date(2020, 10, 5),
    "3.10": date(2021, 10, 4),
    "3.11": date(2022, 10, 24),
    "3.12": date(2023, 10, 2),
    "3.13": date(2024, 10, 7),
    "3.14": date(2025, 10, 7),
}
# A project that does not name a release is not assumed to work on it until dependencies have caught up.
CATCHING_UP = timedelta(days=180)


def allowed_pythons(*projects: Manifests) -> list[str]:
    """The releases that all of these accept, oldest first."""
    allowed = [
        version
        for version in RELEASED
        if all(any(f"{version}.{patch}" in _required(p) for patch in (0, 99)) for p in projects)
    ]
    return allowed or list(RELEASED)


def choose_python(base: Manifests, merged: Manifests) -> str:
    allowed = allowed_pythons(base, merged)
    day = merged.snapshot.committed_at.date()
    pinned = re.match(r"\s*(3\.\d+)", merged.snapshot.text(".python-version"))
    if pinned and pinned[1] in allowed:
        return pinned[1]
    named = re.findall(r"Programming Language :: Python :: (3\.\d+)", merged.packaging_text)
    supported = [
        version
        for version in allowed
        if (version in named and RELEASED[version] <= day) or (not named and RELEASED[version] + CATCHING_UP <= day)
    ]
    return supported[-1] if supported else allowed[0]


def _required(project: Manifests) -> SpecifierSet:
    in_setup = re.search(r"python_requires\s*=\s*['\"]?([^'\"\n]+)", project.packaging_text)
    with contextlib.suppress(InvalidSpecifier, ValueError):
        if declared := project.table("project").get("requires-python"):
            return SpecifierSet(declared)
        if in_poetry := project.table("tool", "poetry", "dependencies").get("python"):
            return SpecifierSet(str(parse_constraint(in_poetry)))
        if in_setup:
            return SpecifierSet(in_setup[1])
    return SpecifierSet()
