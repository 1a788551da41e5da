"""Which language a project is in, and which folders of a commit are projects."""

import posixpath
from collections.abc import Callable, Sequence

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
_TOP = ProjectSettings()
_MANIFESTS = {manifest for language in LANGUAGES.values() for manifest in language.manifests}


def is_manifest(path: str) -> bool:
    """Whether adding or removing this file can make or unmake a project."""
    return (name := posixpath.basename(path)) in _MANIFESTS or name == PNPM_WORKSPACE


def declares_workspace(manifest: str, read: Callable[[str], str]) -> bool:
    """All that the detection of projects learns from a manifest's text."""
    return posixpath.basename(manifest) in JavaScript.manifests and '"workspaces"' in read(manifest)


def language_of(snapshot: Snapshot, settings: ProjectSettings) -> Language | None:
    if settings.language:
        return LANGUAGES.get(settings.language, Other())
    # Many projects have a manifest of a second language, for their docs or their tools.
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
    """The listed projects that a commit has or, with none listed, those that are detected there."""
    top = Snapshot(repository, commit)
    present = {project.path: project for project in listed if _is_project(top.inside(project.path), project)}
    if present and not and_others:
        return [*present.values()]
    detected = [ProjectSettings(path=folder) for folder in _detected_folders(top) if folder not in present]
    if and_others and (present or detected):
        return [*present.values(), *detected]
    # A listed project may have been the whole repository before it moved to its folder.
    return [*listed] if listed and detected != [_TOP] else detected or [_TOP]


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
        language = language_of(inner, _TOP)
        if language is None or (outer and found[outer] is language and language.has_workspaces):
            continue
        # A folder with no tests of its own, such as a native extension, is tested by the project around it.
        if outer is None or any(map(is_test, inner.files)):
            found[folder] = language
    return list(found)


def recipes_at(repository: RepoMirror, commit: str, listed: Sequence[ProjectSettings]) -> dict[str, Recipe]:
    """By folder. Each listed project must have one; of those detected, which may be templates, any one."""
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
    """What a task built on this commit would use, or an error that says why none can be."""
    snapshot = Snapshot(repository, commit, settings.path)
    if not snapshot.files:
        raise OwnbenchError(
            f"{repository.source} has no files in `{settings.path}`.", "correct the project's `path` in ownbench.toml"
        )
    language = language_of(snapshot, settings)
    if language is None:
        raise NoRecipeError.of(snapshot)
    try:
        return language.detect(snapshot, snapshot, settings).overridden_by(settings)
    except UnbuildableError as error:
        raise OwnbenchError(error.detail, "commit a correction, or read an earlier commit with --rev") from error


class NoRecipeError(OwnbenchError):
    @classmethod
    def of(cls, snapshot: Snapshot) -> "NoRecipeError":
        found = main_language(snapshot.files)
        if (found or "").lower() in LANGUAGES:
            return cls(
                f"`{snapshot.folder}` in {snapshot.repository.source} holds {found} code, but is not a project.",
                "give each project's folder as the `path` of a project in ownbench.toml",
            )
        what = f"it is written in {found}" if found else "it has no code that ownbench knows"
        return cls(
            f"{snapshot.repository.source} has no recipe: {what}, and only Python, JavaScript, Go and Rust are "
            "detected.",
            "give its project an `image`, `setup` commands and a `test` command that writes a JUnit report, in "
            "ownbench.toml",
        )
