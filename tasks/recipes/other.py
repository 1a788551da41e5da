"""Supports projects in languages that ownbench does not detect."""

from pathlib import Path

from ownbench.schemas.ci import CiJob
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.manifests import NO_RECIPE
from ownbench.tasks.recipes.recipe import Recipe, UvRunner
from ownbench.tasks.repo.paths import main_language
from ownbench.tasks.repo.snapshot import Snapshot


class Other:
    """Makes a recipe entirely from the project's settings in ownbench.toml."""

    name = "other"
    manifests: tuple[str, ...] = ()
    has_workspaces = False

    def recognises(self, snapshot: Snapshot) -> bool:
        return False

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings, job: CiJob) -> Recipe:
        if settings.test is None:
            raise UnbuildableError(NO_RECIPE, f"The project `{settings.path}` needs a `test` command in ownbench.toml.")
        language = main_language(merged.files)
        return Recipe(
            language=(language or self.name).lower(),
            summary=f"{language or 'Another language'}, as ownbench.toml says",
            image="debian:bookworm-slim",
            packages=("python3",),  # for the grader
            toolchain=None,
            activate="",
            install="",
            setup=(),
            test=settings.test,
            id_style="dotted",
            test_file_pattern=r"(?i)(^|/)[^/]*(test|spec)[^/]*$",
        )

    def freeze(self, recipe: Recipe, base: Snapshot, merged: Snapshot, cache: Path, run_uv: UvRunner) -> Recipe:
        return recipe

    def shipped(self, snapshot: Snapshot) -> set[str]:
        return set()
