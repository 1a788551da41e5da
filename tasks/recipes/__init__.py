"""How projects install and test. A language is a module here and an entry in `LANGUAGES`."""

from pathlib import PurePosixPath

from ownbench.schemas.errors import OwnbenchError, UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.paths import is_source, main_language
from ownbench.tasks.recipes.python.language import Python
from ownbench.tasks.recipes.recipe import Language, Recipe
from ownbench.tasks.repository import Repository
from ownbench.tasks.snapshot import Snapshot

LANGUAGES: tuple[Language, ...] = (Python(),)


def language_of(snapshot: Snapshot) -> Language | None:
    return next((language for language in LANGUAGES if language.recognises(snapshot)), None)


def recipe_at(repository: Repository, commit: str, settings: ProjectSettings) -> Recipe:
    """What a task built on this commit would use, or an error that says why none can be."""
    snapshot = Snapshot(repository, commit, settings.path)
    if not snapshot.files:
        raise OwnbenchError(
            f"{repository.source} has no files in `{settings.path}`.", "correct the project's `path` in ownbench.toml"
        )
    language = language_of(snapshot)
    if language is None:
        raise _no_recipe(snapshot)
    try:
        return language.detect(snapshot, snapshot, settings).overridden_by(settings)
    except UnbuildableError as error:
        raise OwnbenchError(error.detail, "commit a correction, or read an earlier commit with --rev") from error


def project_folders(repository: Repository, commit: str) -> list[str]:
    """The top of the repository if it is a project, and otherwise those of its folders that are."""
    top = Snapshot(repository, commit)
    if language_of(top):
        return ["."]
    manifests = {manifest for language in LANGUAGES for manifest in language.manifests}
    paths = (PurePosixPath(path) for path in top.files)
    folders = {str(path.parent) for path in paths if path.name in manifests and len(path.parts) <= 3}
    return sorted(folder for folder in folders if is_source(f"{folder}/code")) or ["."]


def _no_recipe(snapshot: Snapshot) -> OwnbenchError:
    found = main_language(snapshot.files)
    known = ", ".join(language.name.capitalize() for language in LANGUAGES)
    if (found or "").lower() in (language.name for language in LANGUAGES):
        return OwnbenchError(
            f"`{snapshot.folder}` in {snapshot.repository.source} holds projects, but is not one itself.",
            "give each project's folder as the `path` of a project in ownbench.toml",
        )
    what = f"it is written in {found}" if found else "it has no code that ownbench knows"
    return OwnbenchError(
        f"{snapshot.repository.source} has no usable pull request: {what}, and there is a recipe for {known} only.",
        f"give a {known} repository, or name the folder of its {known} project as `path` in ownbench.toml",
    )
