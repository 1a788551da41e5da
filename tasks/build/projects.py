"""The projects that a change touches, each with its recipe. Most tasks have one."""

from dataclasses import dataclass, replace
from pathlib import Path

from ownbench.schemas.changes import Change
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.languages import language_of
from ownbench.tasks.recipes.recipe import Language, Recipe, UvRunner
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.snapshot import Snapshot

# The first part's image is the base, and the others lend their /usr/local and variables. These two need more.
_BASES_FIRST = {"other": 0, "python": 1}


@dataclass(frozen=True)
class ProjectBuild:
    settings: ProjectSettings
    language: Language
    base: Snapshot
    merged: Snapshot
    recipe: Recipe
    number: int = 1
    image_number: int | None = None
    """Which of the task's images has its tools; None if there is only one."""

    @property
    def image_activation(self) -> str | None:
        """The script in a container that gives a shell that image's variables."""
        return f"/opt/ownbench/images/{self.image_number}/ownbench-variables.sh" if self.image_number else None

    @property
    def activation(self) -> str:
        return f'source "$OWNBENCH_ROOT/opt/ownbench/dependencies/{self.number}/activate.sh"'


def detect_projects(repository: RepoMirror, change: Change) -> list[ProjectBuild]:
    """Reads only the repository's files."""
    return _numbered([_detect(repository, change, settings, None) for settings in change.projects])


def pinned_projects(repository: RepoMirror, change: Change, cache: Path, run_uv: UvRunner) -> list[ProjectBuild]:
    """With an exact version for every dependency."""
    return _numbered([_detect(repository, change, settings, (cache, run_uv)) for settings in change.projects])


def _detect(
    repository: RepoMirror, change: Change, settings: ProjectSettings, pinning: tuple[Path, UvRunner] | None
) -> ProjectBuild:
    base = Snapshot(repository, change.base_commit, settings.path)
    merged = Snapshot(repository, change.authored_commit or change.pull.merge_commit, settings.path)
    language = language_of(merged, settings)
    if language is None or not base.files:
        raise UnbuildableError(
            "has no recipe", f"At that commit `{settings.path}` was not yet a project that ownbench can build."
        )
    recipe = language.detect(base, merged, settings)
    if pinning:
        recipe = language.freeze(recipe, base, merged, *pinning)
    return ProjectBuild(settings, language, base, merged, recipe.overridden_by(settings))


def _numbered(parts: list[ProjectBuild]) -> list[ProjectBuild]:
    ordered = sorted(parts, key=lambda part: _BASES_FIRST.get(part.language.name, len(_BASES_FIRST)))
    images = list(dict.fromkeys(part.recipe.image for part in ordered))
    return [
        replace(part, number=number, image_number=images.index(part.recipe.image) + 1 if images[1:] else None)
        for number, part in enumerate(ordered, start=1)
    ]
