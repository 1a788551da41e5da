"""Chooses the major version of Node for a project, as of the day of a commit."""

import re
from datetime import date

from poetry.core.constraints.version import parse_constraint

from ownbench.tasks.recipes.javascript.manifests import JsProject

# The long-term support versions that have a Debian 12 image.
RELEASED = {
    16: date(2021, 4, 20),
    18: date(2022, 4, 19),
    20: date(2023, 4, 18),
    22: date(2024, 4, 24),
    24: date(2025, 5, 6),
    26: date(2026, 5, 5),
}
PREFERRED = 22
_CODE_NAMES = {"gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}


def choose_node(project: JsProject, oldest: int) -> int:
    """Returns the major version of Node to use. `oldest` is the first version that can run the project's tests."""
    usable = [major for major in RELEASED if major >= oldest]
    allowed = [major for major in usable if _allows(project.root.table("engines").get("node", "*"), major)] or usable
    if pinned := _pinned(project):
        return next((major for major in allowed if major >= pinned), allowed[-1])
    existing = [major for major in allowed if RELEASED[major] <= project.snapshot.committed_at.date()]
    return PREFERRED if PREFERRED in existing else existing[-1] if existing else allowed[0]


def _pinned(project: JsProject) -> int | None:
    text = project.snapshot.text
    in_tools = re.findall(r"(?m)^node(?:js)?\s+(\S+)", text(".tool-versions"))
    for stated in (text(".nvmrc"), text(".node-version"), project.root.table("volta").get("node", ""), *in_tools):
        found = re.search(r"(?m)^\s*(?:v?(\d{1,3})\b|lts/(\w+))", stated.lower())
        if found and (major := int(found[1]) if found[1] else _CODE_NAMES.get(found[2])):
            return major
    return None


def _allows(engines: str, major: int) -> bool:
    # Poetry can parse npm's ranges, once `1 - 2` is rewritten as bounds and a bare `20` as `20.*`.
    constraint = re.sub(r"(\d[\d.]*) - (\d+)[\d.]*", r">=\1 <\2.999", engines)
    constraint = re.sub(r"(^|\|\|)\s*v?(\d+)\s*(?=$|\|\|)", r"\1\2.*", constraint)
    constraint = re.sub(r"([<>=^~]\s*[\d.]*\d)(\.[x*])+", r"\1", constraint)
    try:
        return parse_constraint(constraint).allows_any(parse_constraint(f"{major}.*"))
    except ValueError:
        return True
