"""Writes a change as a Harbor task."""

import re
import shutil
from pathlib import Path

from ownbench.schemas.changes import Change
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.build.difficulty import difficulty_of
from ownbench.tasks.build.instruction import instruction_for
from ownbench.tasks.build.tree import write_tree
from ownbench.tasks.layout import AGENT_USER, COLLECT_COMMAND, Draft, Plan, TaskFolder, write_json
from ownbench.tasks.paths import TEST_PATH, is_test, within
from ownbench.tasks.recipes import language_of
from ownbench.tasks.recipes.recipe import Language, Recipe
from ownbench.tasks.repository import Repository
from ownbench.tasks.snapshot import Snapshot
from ownbench.tasks.templating import render

MAX_NEARBY_FILES = 20
TEMPLATED = (
    "task.toml",
    "environment/Dockerfile",
    "environment/dependencies/activate.sh",
    "environment/dependencies/install.sh",
    "environment/project/setup.sh",
    "environment/project/collect.sh",
    "solution/solve.sh",
    "tests/test.sh",
)
SERVICES = "environment/project/services.sh"


def detect_recipe(repository: Repository, change: Change, settings: ProjectSettings) -> Recipe:
    language, base, merged = _project(repository, change)
    return language.detect(base, merged, settings).overridden_by(settings)


def write_task(repository: Repository, change: Change, settings: ProjectSettings, path: Path, cache: Path) -> Draft:
    language, base, merged = _project(repository, change)
    recipe = language.freeze(language.detect(base, merged, settings), base, merged, cache).overridden_by(settings)

    folder = TaskFolder(path)
    files = _rendered(change, recipe, settings) | {
        folder.instruction.name: instruction_for(change),
        **{f"environment/dependencies/{name}": text for name, text in recipe.dependency_files.items()},
    }
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text, encoding="utf-8", newline="")
        (path / name).chmod(0o755 if name.endswith(".sh") else 0o644)
    folder.reference.write_bytes(change.reference)
    folder.hidden_tests.write_bytes(change.hidden_tests)
    write_json(folder.plan_file, _plan(change, language, recipe, merged, settings))
    _copy_verifier(folder, recipe)
    warnings = write_tree(repository, change.base_commit, folder.tree)
    return Draft(folder, recipe.language, difficulty_of(change), (*recipe.warnings, *warnings))


def _project(repository: Repository, change: Change) -> tuple[Language, Snapshot, Snapshot]:
    base = Snapshot(repository, change.base_commit, change.project)
    merged = Snapshot(repository, change.pull.merge_commit, change.project)
    language = language_of(merged)
    if language is None or not base.files:
        raise UnbuildableError(
            "has no recipe", f"At that commit `{change.project}` was not yet a project that ownbench can build."
        )
    return language, base, merged


def _rendered(change: Change, recipe: Recipe, settings: ProjectSettings) -> dict[str, str]:
    values = {
        "change": change,
        "recipe": recipe,
        "settings": settings,
        "difficulty": difficulty_of(change),
        "packages": sorted({"ca-certificates", "git", *recipe.packages}),
        "agent_user": AGENT_USER,
        "collect_command": COLLECT_COMMAND,
    }
    names = (*TEMPLATED, SERVICES) if recipe.services else TEMPLATED
    return {name: render(__package__, f"{name}.j2", **values) for name in names}


def _copy_verifier(folder: TaskFolder, recipe: Recipe) -> None:
    (folder.tests / "verifier").mkdir()
    for module in Path(__file__).with_name("verifier").glob("*.py"):
        shutil.copyfile(module, folder.tests / "verifier" / module.name)
    for helper in recipe.helpers:
        shutil.copyfile(helper, folder.tests / helper.name)


def _plan(change: Change, language: Language, recipe: Recipe, merged: Snapshot, settings: ProjectSettings) -> Plan:
    def in_project(paths: tuple[str, ...]) -> list[str]:
        return [inside for path in paths if (inside := within(change.project, path))]

    def runnable(paths: list[str]) -> list[str]:
        return [
            path
            for path in paths
            if path in merged.files and is_test(merged.prefix + path) and re.search(recipe.test_file_pattern, path)
        ]

    takes_files = "{files}" in recipe.test
    changed = runnable(in_project(change.test_paths)) if takes_files else []
    nearby = runnable(language.tests_near(merged, in_project(change.reference_paths)))
    skip = recipe.skip_argument
    return Plan(
        project=change.project,
        command=recipe.test,
        id_style=recipe.id_style,
        test_path_pattern=TEST_PATH.pattern,
        test_seconds=settings.test_seconds,
        changed_files=tuple(changed),
        support_changed=len(changed) < len(change.test_paths),
        rest_arguments=tuple(skip.format(file=path) for path in changed) if skip else (),
        nearby_files=tuple(path for path in nearby if path not in changed)[:MAX_NEARBY_FILES] if takes_files else None,
        # JSON cannot hold a name that is not UTF-8; the patches, which can, are what counts.
        changed_paths=tuple(p.encode(errors="replace").decode() for p in (*change.reference_paths, *change.test_paths)),
    )
