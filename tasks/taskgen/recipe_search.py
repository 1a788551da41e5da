"""Looks for a recipe that works: it follows CI, adds missing packages, and falls back to other jobs or to none."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ownbench.schemas.changes import Change
from ownbench.schemas.ci import Service
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.records import GateResult, SandboxKind
from ownbench.tasks.build.ci_choice import CiChooser, JobChoice
from ownbench.tasks.build.projects import detect_projects
from ownbench.tasks.build.repairs import RepairCache, Repairs, packages_missing_in
from ownbench.tasks.recipes.recipe import Recipe
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.runtime.text import read_text
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.validate.gates import environment_builds, fails_before, hides_the_future
from ownbench.warehouse.analysis.format import some
from ownbench.warehouse.workspace import Workspace

MAX_REPAIRS = 4


@dataclass(frozen=True)
class RecipeResult[T]:
    """What came of building a change with one choice of recipes."""

    change: Change
    gates: tuple[GateResult, ...]
    built: T

    @property
    def failed_gate(self) -> GateResult | None:
        return next((gate for gate in self.gates if not gate.passed), None)


@dataclass(frozen=True)
class RecipeSearch:
    """Builds one change with different recipes, until one passes the gates or no other is likely to."""

    workspace: Workspace
    repo: str
    repository: RepoMirror
    change: Change
    sandbox: SandboxKind

    @cached_property
    def chooser(self) -> CiChooser:
        return CiChooser(self.repository, self.change, self._can_run)

    def following(self, jobs: JobChoice) -> Change:
        """Returns the change, set to follow these jobs and to install what the repository is known to need."""
        return replace(self.change, ci_jobs=jobs, repair_packages=self._repairs.read().packages)

    async def run[T](self, build: Callable[[Change], Awaitable[RecipeResult[T]]]) -> RecipeResult[T]:
        """Returns the first result that passes its gates, or else the earliest of those that got furthest."""
        best = await self._with_repairs(await in_thread(self.chooser.first), build)
        if (failed := best.failed_gate) is None:
            return best
        for jobs in await in_thread(lambda: list(self._fallbacks(failed))):
            with contextlib.suppress(UnbuildableError):
                result = await self._with_repairs(jobs, build)
                if result.failed_gate is None:
                    return result
                best = max(best, result, key=lambda it: len(it.gates))
        return best

    async def _with_repairs[T](
        self, jobs: JobChoice, build: Callable[[Change], Awaitable[RecipeResult[T]]]
    ) -> RecipeResult[T]:
        result = await build(self.following(jobs))
        for _ in range(MAX_REPAIRS if self.sandbox is SandboxKind.DOCKER else 0):
            failed = result.failed_gate
            log = read_text(self.workspace.root / failed.log) if failed and _blames_the_recipe(failed) else ""
            if not (new := sorted(set(packages_missing_in(log)) - set(result.change.repair_packages))):
                break
            self._repairs.add(Repairs(packages=tuple(new)))
            reporter.get().note(f"{self.repo} needs {some(new, len(new))} from Debian, which its tasks now install.")
            result = await build(self.following(jobs))
        return result

    def _fallbacks(self, failed: GateResult) -> Iterator[JobChoice]:
        """Yields the other choices that might pass the gate which the first one failed."""
        if failed.suspects_recipe or failed.gate == fails_before.__name__:
            # Tests that pass or are skipped without the change may be waiting for a service that they mention.
            yield from self.chooser.alternatives(only_if_mentioned=not failed.suspects_recipe)
        if _blames_the_recipe(failed) and self._recipes(self.chooser.first()) != self._recipes({}):
            yield {}

    def _recipes(self, jobs: JobChoice) -> list[Recipe]:
        return [build.recipe for build in detect_projects(self.repository, self.following(jobs))]

    def _can_run(self, service: Service) -> bool:
        return self.sandbox is SandboxKind.DOCKER and (service.kind is not None or _can_have(service.image))

    @property
    def _repairs(self) -> RepairCache:
        return RepairCache(self.workspace, self.repo)


def _blames_the_recipe(failed: GateResult) -> bool:
    # The second gate is the first that starts the services.
    return failed.suspects_recipe or failed.gate in (environment_builds.__name__, hides_the_future.__name__)


@cache
def _can_have(image: str) -> bool:
    """Pulls a service's image. The answer is kept, since a registry that does not answer takes long to say so."""
    return PROVIDERS[SandboxKind.DOCKER].can_have(image)
