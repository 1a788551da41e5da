"""Explains a recipe for `ownbench check`: where each part came from, and which settings might make it work."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ownbench.schemas.changes import Change
from ownbench.schemas.ci import NO_JOB
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.build.projects import ProjectBuild
from ownbench.tasks.build.repairs import packages_missing_in
from ownbench.tasks.runtime.templating import render

SETTINGS, DETECTED, REPAIRED = "ownbench.toml", "the project's files", "a repair after a failed install"
_MODULE = re.compile(r"No module named '(\w+)")
_VARIABLE = re.compile(
    r"""(?:KeyError: '|[Ss]et the |variable:? ['"`]?)([A-Z][A-Z0-9_]{2,})\b|\b([A-Z][A-Z0-9_]{2,})\n.*Field required"""
)
_SERVERS = {"postgresql": r"\b5432\b", "mariadb": r"\b3306\b|mysqld\.sock", "redis-server": r"\b6379\b"}


@dataclass(frozen=True)
class RecipePart:
    """One part of a recipe, such as a package or a variable, with where it came from."""

    part: str
    value: str
    source: str


def parts_of(build: ProjectBuild, change: Change) -> Iterator[RecipePart]:
    """Lists a recipe's parts, in the order in which they take effect."""
    recipe, settings, job = build.recipe, build.settings, change.ci_jobs.get(build.settings.path, NO_JOB)
    container = settings.dockerfile or settings.devcontainer or settings.image
    detected_packages = [name for name in recipe.packages if name not in settings.packages]
    variables = {name: value for name, value in job.env.items() if name not in settings.env}
    parts = [
        ("language", [recipe.summary], SETTINGS if settings.language else DETECTED),
        ("image", [container or recipe.image], SETTINGS if container else DETECTED),
        ("packages", [" ".join(detected_packages)], DETECTED),
        ("packages", [" ".join(job.packages)], job.source),
        ("packages", [" ".join(change.repair_packages)], REPAIRED),
        ("packages", [" ".join(settings.packages)], SETTINGS),
        ("variable", [f"{name}={value}" for name, value in variables.items()], job.source),
        ("variable", [f"{name}={value}" for name, value in settings.env.items()], SETTINGS),
        ("install", ["the declared dependencies, and the project" * (settings.setup is None)], DETECTED),
        ("install", [*(settings.setup or ())], SETTINGS),
        ("set-up", [*job.setup] if settings.setup is None else [], job.source),
        ("set-up", [*settings.extra_setup], SETTINGS),
        ("service", [f"{it.name} ({it.kind or it.image})" for it in job.services], job.source),
        ("service", [*settings.services], SETTINGS),
        ("prepare", [*job.prepare], job.source),
        ("test", [settings.test or recipe.test], SETTINGS if settings.test else job.source or DETECTED),
    ]
    return (RecipePart(part, value, source) for part, values, source in parts for value in values if value)


def suggested_settings(repo: str, project: ProjectSettings, log: str, language: str | None) -> str:
    """Returns lines for ownbench.toml that address what a failure's log shows, or else the usual ones."""
    is_refused = re.search(r"(?i)connection refused|can't connect|could not connect", log)
    return render(
        __package__,
        "suggested_settings.toml.j2",
        repo=repo,
        project=project,
        packages=packages_missing_in(log),
        modules=sorted(set(_MODULE.findall(log)))[:5] if language == "python" else [],
        variables=sorted({first or second for first, second in _VARIABLE.findall(log)})[:10],
        servers=[name for name, sign in _SERVERS.items() if is_refused and re.search(sign, log)],
    )
