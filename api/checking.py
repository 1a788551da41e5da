"""Tries the recipes of a workspace's repositories at their newest commit."""

from os import PathLike
from pathlib import Path

from ownbench.api.repos import locked_or_created, repo_name
from ownbench.api.requests import validated
from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import SandboxKind
from ownbench.schemas.requests import BuildRequest
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.languages import projects_at
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.paths import is_test, language_of_file, owner_of, within
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.runtime.progress import showing_steps
from ownbench.tasks.runtime.threads import run_to_completion
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.taskgen.check import ProjectCheck, check_project
from ownbench.warehouse.workspace import Workspace


def check(root: Path, repo: str | PathLike[str] | None, rev: str, sandbox: str) -> list[ProjectCheck]:
    """Checks each project of one repository, or of every repository."""
    kind = validated(BuildRequest, sandbox=sandbox).sandbox
    if repo is None:
        Workspace.open(root)
    with locked_or_created(root) as workspace:
        names = workspace.settings().measured_repos if repo is None else (repo_name(workspace, repo),)
        if not names:
            raise UsageError(
                f"{workspace.settings_file} names no repository.",
                "add one with `ownbench init REPO`, or uncomment the lines that it wrote there",
            )
        PROVIDERS[kind].check()
        return run_to_completion(lambda: _check_all(workspace, names, rev, kind))


async def _check_all(workspace: Workspace, names: tuple[str, ...], rev: str, kind: SandboxKind) -> list[ProjectCheck]:
    checks = []
    for name in names:
        settings = workspace.settings().repo[name]
        repository = RepoMirror.fetch(workspace, settings.source)
        head = Snapshot(repository, repository.resolve(rev))
        projects = projects_at(repository, head.commit, settings.project, and_others=settings.detect_projects)
        for project in _with_own_tests(projects, head):
            with showing_steps(name if project.path == "." else f"{name}/{project.path}", workspace):
                checks.append(await check_project(workspace, name, head, project, kind))
    return checks


def _with_own_tests(projects: list[ProjectSettings], head: Snapshot) -> list[ProjectSettings]:
    """Leaves out a project whose tests all belong to projects inside it, such as the top of a uv workspace."""
    folders = [project.path for project in projects]
    owners = {owner_of(path, folders) for path in head.files if is_test(path) and language_of_file(path)}
    around = {folder for folder in folders for owner in owners if owner and within(folder, owner)} - owners
    return [project for project in projects if project.path not in around or project.test or project.test_paths]
