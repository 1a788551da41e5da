"""Gives every package that a Python recipe installs an exact version."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time
from pathlib import Path

from packaging.utils import canonicalize_name

from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.python import declarations
from ownbench.tasks.recipes.python.indexes import uv_settings
from ownbench.tasks.recipes.python.interpreter import RELEASED
from ownbench.tasks.recipes.python.lines import exact_versions, expanded, installed_by, names_in, parsed
from ownbench.tasks.recipes.python.locks import locked_versions, workspace_of
from ownbench.tasks.recipes.python.pinning import Pins, pin
from ownbench.tasks.recipes.python.project import Project
from ownbench.tasks.recipes.python.requirements import Gathered, gather
from ownbench.tasks.recipes.python.resolver import TOOLS_DAY, NoSolutionError, Resolver
from ownbench.tasks.recipes.python.scripts import install_script, setup_script, version_from_tags
from ownbench.tasks.recipes.recipe import Recipe, UvRunner
from ownbench.tasks.runtime.templating import render

REQUIREMENTS = "requirements.txt"
UV_SETTINGS = "uv.toml"
COMPILER = "build-essential"
UNPINNED = "What the `setup` commands install cannot be resolved as one list, so it is not pinned."


@dataclass(frozen=True, kw_only=True)
class PythonRecipe(Recipe):
    project: Project = field(repr=False, compare=False)
    before_commands: tuple[str, ...] = ()
    """What runs before the `setup` commands of the settings."""

    def overridden_by(self, settings: ProjectSettings) -> Recipe:
        recipe = super().overridden_by(settings)
        return replace(recipe, setup=(*self.before_commands, *recipe.setup))


def frozen(recipe: PythonRecipe, cache: Path, run_uv: UvRunner) -> Recipe:
    freeze = _as_detected if recipe.project.settings.setup is None else _around_commands
    return freeze(recipe, recipe.project, cache, run_uv)


def _as_detected(recipe: PythonRecipe, project: Project, cache: Path, run_uv: UvRunner) -> Recipe:
    wanted = recipe.dependency_files[REQUIREMENTS].splitlines()
    resolver = _resolver(project, project.declared, cache, run_uv)
    pins = pin(resolver, wanted, _preferred(project, project.declared), project.after.snapshot.committed_at)
    tools = _build_tools(project, resolver)
    needs_building = bool(pins.lines) and not resolver.have_wheels(line for line in pins.lines if " @ " not in line)
    return replace(
        recipe,
        packages=(*recipe.packages, COMPILER) if needs_building else recipe.packages,
        install=install_script(project, _start_of_quarter(project) if needs_building else None, pins),
        setup=(setup_script(project, tools),),
        dependency_files={**recipe.dependency_files, REQUIREMENTS: pins.text, UV_SETTINGS: resolver.settings},
        warnings=tuple(_warnings(pins)),
    )


def _around_commands(recipe: PythonRecipe, project: Project, cache: Path, run_uv: UvRunner) -> Recipe:
    """The user's own commands install the project, and find constraints for uv and pip in their variables."""
    base, day = project.before, project.after.snapshot.committed_at
    asked = gather(base, expanded(base.snapshot, installed_by("\n".join(project.settings.setup or ()))))
    resolver = _resolver(project, asked, cache, run_uv)
    locked = _preferred(project, asked)
    beforehand = set(recipe.dependency_files[REQUIREMENTS].splitlines()) - {"pip"}
    pip = pin(resolver, ["pip"], {}, _tools_day(project))
    pins = tools = Pins(are_loosened=True)
    with contextlib.suppress(NoSolutionError):
        pins, tools = pin(resolver, sorted(asked.requirements), locked, day), _build_tools(project, resolver)
    installed = pin(resolver, sorted(beforehand), locked | exact_versions(pins.lines), day)
    has_lock = "uv.lock" in workspace_of(base).snapshot.files
    prelude = render(
        __package__,
        "before_commands.sh.j2",
        pins=[line for line in pins.lines if " @ " not in line and not pins.are_loosened],
        tools=tools,
        # A date would make uv set its lock aside, and shut out what had to be later.
        until=None if has_lock or pins.late or pins.are_loosened or pip.late else _tools_day(project).isoformat(),
        **version_from_tags(base),
    )
    return replace(
        recipe,
        before_commands=(prelude.strip(),),
        dependency_files={
            **recipe.dependency_files,
            REQUIREMENTS: pip.text + installed.text,
            UV_SETTINGS: resolver.settings,
        },
        warnings=(UNPINNED,) if pins.are_loosened else tuple(_warnings(pins)),
    )


def _resolver(project: Project, wanted: Gathered, cache: Path, run_uv: UvRunner) -> Resolver:
    own = {canonicalize_name(found.name) for found in (project.after, *wanted.local.values()) if found.name}
    settings = uv_settings(project.after, wanted.options, names_in(wanted.requirements))
    return Resolver(project.python, settings, tuple(sorted(own)), cache, run_uv)


def _preferred(project: Project, wanted: Gathered) -> dict[str, str]:
    earlier, later = (locked_versions(found, project.python) for found in (project.before, project.after))
    # The base's lock speaks for a dependency that the change removes.
    return earlier | later | exact_versions(wanted.options)


def _build_tools(project: Project, resolver: Resolver) -> Pins:
    packages = [found for found in (project.before, *project.declared.local.values()) if found.is_package]
    wanted = {str(tool) for found in packages for tool in parsed(declarations.for_building(found))}
    # They are installed apart and then thrown away, so a released copy of the project may be among them.
    return pin(replace(resolver, left_out=()), sorted(wanted), {}, _tools_day(project))


def _tools_day(project: Project) -> datetime:
    return max(project.after.snapshot.committed_at, TOOLS_DAY)


def _start_of_quarter(project: Project) -> datetime:
    """A coarse day, so that tasks still share their dependencies."""
    day = _tools_day(project)
    start = datetime(day.year, day.month - (day.month - 1) % 3, 1, tzinfo=UTC)
    return max(start, datetime.combine(RELEASED[project.python], time(), UTC))


def _warnings(pins: Pins) -> Iterator[str]:
    if pins.are_loosened:
        yield "Its requirements cannot all be met, so only their lower bounds are kept."
    if pins.late:
        yield (
            f"For {', '.join(pins.late)}, no version known to be of the day of the merge would do, so a later or "
            "undated one is pinned."
        )
