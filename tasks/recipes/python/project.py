"""Works out the Python version, the test runner and the requirements for one change to a Python project."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ownbench.schemas.ci import RunnerCommand
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.python import declarations
from ownbench.tasks.recipes.python.imports import Imports, is_imported
from ownbench.tasks.recipes.python.interpreter import OLDEST_PYTEST, choose_python
from ownbench.tasks.recipes.python.manifests import Manifests
from ownbench.tasks.recipes.python.requirement_lines import name_of, names_in, parsed
from ownbench.tasks.recipes.python.requirements import RequirementSet, collect_requirements, needed_lines
from ownbench.tasks.recipes.python.runner import PythonTestRunner
from ownbench.tasks.recipes.python.tox import Tox

PYTEST_5_DAY = date(2019, 6, 29)
# Until 3.12 every virtual environment had setuptools, so much code of the time imports it without declaring it.
WITH_SETUPTOOLS = ("3.8", "3.9", "3.10", "3.11")


@dataclass(frozen=True)
class PythonProject:
    """A Python project before and after one change."""

    before: Manifests
    after: Manifests
    settings: ProjectSettings
    ci_commands: tuple[RunnerCommand, ...] = ()

    @cached_property
    def python(self) -> str:
        return choose_python(self.before, self.after)

    @cached_property
    def declared(self) -> RequirementSet:
        """Returns the requirements at the merged commit, so that any which the change adds are installed too."""
        return collect_requirements(self.after, needed_lines(self.after, self._tox, self._imports))

    @property
    def local_packages(self) -> list[Manifests]:
        """Returns the projects that are installed from the source tree: this one, and those that it depends on."""
        return [found for found in (self.before, *self.declared.local.values()) if found.is_package]

    @cached_property
    def runner(self) -> PythonTestRunner:
        return PythonTestRunner(
            self.after, self._tox, frozenset(names_in(self.declared.requirements)), self.ci_commands
        )

    @property
    def uses_pytest(self) -> bool:
        return "pytest" in (self.settings.test or "") or self.runner.is_pytest

    @cached_property
    def requirements(self) -> list[str]:
        """Returns the requirements to install before the project itself."""
        lines = set(self.declared.requirements)
        if self.settings.setup is not None:
            # The user's commands install what the base commit needs, but cannot know what the change adds.
            added = {line for line in lines if names_in([line]) <= set(self.added_dependencies)}
            return sorted(self._with_pytest({"pip", *added}))
        # Keep any dependency that the change removes: the base commit needs it, and another solution may too.
        lines |= {line for line in self._runtime_before if not names_in([line]) & self.runner.packages}
        if self.python in WITH_SETUPTOOLS or self._imports.by_source & {"pkg_resources", "distutils"}:
            lines.add("setuptools")
        return sorted(self._with_pytest(lines))

    def _with_pytest(self, lines: set[str]) -> set[str]:
        """Adds pytest and its plugins, in a version that runs on this Python even if the project's is older."""
        if not self.uses_pytest:
            return lines
        oldest = OLDEST_PYTEST[self.python]
        too_old = {str(wanted) for wanted in parsed(lines) if name_of(wanted) == "pytest" and _is_below(wanted, oldest)}
        is_early = too_old or self.after.snapshot.committed_at.date() < PYTEST_5_DAY
        pytest = f"pytest>={oldest}" + (f",<{Version(oldest).major + 1}" if is_early else "")
        return lines - too_old | {pytest, *self.runner.plugins}

    @property
    def added_dependencies(self) -> tuple[str, ...]:
        """Returns the dependencies that the change adds for the project's own code, and not only for its tests."""
        before = self.before
        earlier = (*declarations.optional(before), *declarations.for_development(before), *self._runtime_before)
        known = names_in((*earlier, *declarations.for_tests(before, Tox(before, self.python))))
        always = names_in(declarations.runtime(self.after)) - names_in(self._runtime_before)
        optional = names_in(declarations.optional(self.after)) - known
        used = {name for name in optional if is_imported(name, self._imports.by_source)}
        return tuple(sorted((always | used) & self.runner.packages))

    @cached_property
    def _runtime_before(self) -> set[str]:
        return collect_requirements(self.before, declarations.runtime(self.before)).requirements

    @cached_property
    def _tox(self) -> Tox:
        return Tox(self.after, self.python)

    @cached_property
    def _imports(self) -> Imports:
        return Imports.of(self.after.snapshot)


def _is_below(requirement: Requirement, version: str) -> bool:
    return SpecifierSet(f"{requirement.specifier},>={version}").is_unsatisfiable()
