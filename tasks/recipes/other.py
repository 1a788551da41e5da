"""A project in any other language, whose recipe is wholly in the settings."""

from pathlib import Path

from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.recipe import Recipe, UvRunner
from ownbench.tasks.repo.paths import main_language
from ownbench.tasks.repo.snapshot import Snapshot


class Other:
    name = "other"
    manifests: tuple[str, ...] = ()
    has_workspaces = False

    def recognises(self, snapshot: Snapshot) -> bool:
        return False

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings) -> Recipe:
        if settings.test is None:
            raise UnbuildableError("has no recipe", f"The project `{settings.path}` needs a `test` in ownbench.toml.")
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
