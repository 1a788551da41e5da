"""Detects which folders of a commit are projects, and the language and recipe of each."""

import posixpath
from collections.abc import Callable, Sequence

from ownbench.schemas.ci import NO_JOB
from ownbench.schemas.errors import OwnbenchError, UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.go.language import Go
from ownbench.tasks.recipes.javascript.language import JavaScript
from ownbench.tasks.recipes.javascript.manifests import PNPM_WORKSPACE
from ownbench.tasks.recipes.other import Other
from ownbench.tasks.recipes.python.language import Python
from ownbench.tasks.recipes.recipe import Language, Recipe
from ownbench.tasks.recipes.rust.language import Rust
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.paths import is_source, is_test, language_of_file, main_language, owner_of, within
from ownbench.tasks.repo.snapshot import Snapshot

LANGUAGES: dict[str, Language] = {language.name: language for language in (Python(), JavaScript(), Go(), Rust())}
MAX_PROJECT_DEPTH = 3
_ROOT_PROJECT = ProjectSettings()
_MANIFESTS = {manifest for language in LANGUAGES.values() for manifest in language.manifests}


def is_manifest(path: str) -> bool:
    """Returns whether adding or removing this file can change which folders are projects."""
    return (name := posixpath.basename(path)) in _MANIFESTS or name == PNPM_WORKSPACE


def declares_workspace(manifest: str, read: Callable[[str], str]) -> bool:
    """Returns whether a package.json declares workspaces. Project detection reads nothing else from manifests."""
    return posixpath.basename(manifest) in JavaScript.manifests and '"workspaces"' in read(manifest)


def language_of(snapshot: Snapshot, settings: ProjectSettings) -> Language | None:
    """Returns a project's language, from its settings or else from its files, or None if it is not recognised."""
    if settings.language:
        return LANGUAGES.get(settings.language, Other())
    # Many projects have a second language's manifest for their docs or tools, so the tests' language decides.
    tests = [(language_of_file(path) or "").lower() for path in snapshot.files if is_test(path)]
    recognised = [language for language in LANGUAGES.values() if language.recognises(snapshot)]
    best = max(recognised, key=lambda language: tests.count(language.name), default=None)
    is_foreign = (main_language(snapshot.files) or "").lower() not in LANGUAGES
    if settings.test and (best is None or (is_foreign and best.name not in tests)):
        return Other()
    return best


def projects_at(
    repository: RepoMirror, commit: str, listed: Sequence[ProjectSettings], *, and_others: bool = False
) -> list[ProjectSettings]:
    """Returns the projects listed in the settings that exist at a commit, or else the projects detected there."""
    top = Snapshot(repository, commit)
    present = {project.path: project for project in listed if _is_project(top.inside(project.path), project)}
    if present and not and_others:
        return [*present.values()]
    detected = [ProjectSettings(path=folder) for folder in _detected_folders(top) if folder not in present]
    if and_others and (present or detected):
        return [*present.values(), *detected]
    # A listed project may have been the whole repository before it moved to its folder.
    return [*listed] if listed and detected != [_ROOT_PROJECT] else detected or [_ROOT_PROJECT]


def _is_project(snapshot: Snapshot, settings: ProjectSettings) -> bool:
    return bool(snapshot.files) and language_of(snapshot, settings) is not None


def _detected_folders(top: Snapshot) -> list[str]:
    nested = {posixpath.dirname(path) for path in top.files if posixpath.basename(path) in _MANIFESTS}
    found: dict[str, Language] = {}
    for folder in [".", *sorted(f for f in nested if f and f.count("/") < MAX_PROJECT_DEPTH)]:
        outer = owner_of(f"{folder}/code", found)
        if not is_source(within(outer or ".", posixpath.normpath(f"{folder}/code")) or ""):
            continue
        inner = top.inside(folder)
        language = language_of(inner, _ROOT_PROJECT)
        if language is None or (outer and found[outer] is language and language.has_workspaces):
            continue
        # A folder with no tests of its own, such as a native extension, is tested by the project around it.
        if outer is None or any(map(is_test, inner.files)):
            found[folder] = language
    return list(found)


def recipes_at(repository: RepoMirror, commit: str, listed: Sequence[ProjectSettings]) -> dict[str, Recipe]:
    """Returns each project's recipe at a commit, by folder.

    Every listed project must have a recipe. Of detected projects one is enough, since some may be templates.
    """
    recipes, errors = {}, []
    for project in listed or projects_at(repository, commit, ()):
        try:
            recipes[project.path] = recipe_at(repository, commit, project)
        except OwnbenchError as error:
            errors.append(error)
    if errors and (listed or not recipes):
        raise errors[0]
    return recipes


def recipe_at(repository: RepoMirror, commit: str, settings: ProjectSettings) -> Recipe:
    """Returns the recipe that a task built on this commit would use, or raises an error that says why it has none."""
    snapshot = Snapshot(repository, commit, settings.path)
    if not snapshot.files:
        raise OwnbenchError(
            f"{repository.source} has no files in `{settings.path}`.", "correct the project's `path` in ownbench.toml"
        )
    language = language_of(snapshot, settings)
    if language is None:
        raise NoRecipeError.of(snapshot)
    try:
        return language.detect(snapshot, snapshot, settings, NO_JOB).overridden_by(settings)
    except UnbuildableError as error:
        cause = error.detail[0].lower() + error.detail[1:]
        raise OwnbenchError(cause, "fix that and commit, or choose an earlier commit with --rev") from error


def has_recipe(repository: RepoMirror, commit: str, settings: ProjectSettings) -> bool:
    try:
        recipe_at(repository, commit, settings)
    except OwnbenchError:
        return False
    return True


class NoRecipeError(OwnbenchError):
    """Raised when a folder is not a project in any language that ownbench detects."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "NoRecipeError":
        found = main_language(snapshot.files)
        if (found or "").lower() in LANGUAGES:
            return cls(
                f"`{snapshot.folder}` in {snapshot.repository.source} holds {found} code, but is not a project.",
                "give each project's folder as the `path` of a project in ownbench.toml",
            )
        what = f"it is written in {found}" if found else "it has no code in a known language"
        return cls(
            f"{snapshot.repository.source} has no recipe: {what}, and ownbench detects only Python, JavaScript, Go "
            "and Rust.",
            "give its project an `image`, `setup` commands and a `test` command that writes a JUnit report, in "
            "ownbench.toml",
        )
