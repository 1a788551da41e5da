"""Tests backing up a workspace as the docs describe, and restoring it inside a repository."""

import re
import shutil

import pytest

from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace
from support.machine import CHECKOUT
from support.records import add_run, add_task
from support.repos import FIX
from support.stages import build

DOCUMENTED = re.findall(
    r"`(.+?)`", re.search(r"^Back up (.*?)[;:]", (CHECKOUT / "docs/reference/workspace.md").read_text(), re.M)[1]
)


def restore(workspace, names, target):
    target.mkdir(exist_ok=True)
    for source in filter(lambda path: path.exists(), (workspace.root / name for name in names)):
        (shutil.copytree if source.is_dir() else shutil.copy)(source, target / source.name)
    return target


def untracked(repo):
    return repo.git("ls-files", "--others", "--exclude-standard").splitlines()


@pytest.fixture
def used(workspace):
    with workspace.exclusively():
        add_task(workspace, "calc-1")
        add_run(workspace, {"agent": {"calc-1": "1"}})
    return workspace


def test_git_ignores_a_restored_workspace_before_any_command_has_run(used, repo):
    restore(used, DOCUMENTED, repo.path / ".ownbench")
    restore(used, ["records", "runs"], repo.path / "partial")
    assert untracked(repo) == []


@pytest.mark.parametrize("opening", [Workspace.open, Workspace.create])
def test_a_workspace_that_has_lost_its_ignore_files_gets_them_back(used, repo, opening):
    restored = restore(used, ["ownbench.toml", "records", "runs"], repo.path / ".ownbench")
    for ignore_file in list(restored.rglob(".gitignore")):
        ignore_file.unlink()
    opening(restored)
    assert untracked(repo) == []


def test_other_files_in_the_folder_are_not_ignored_and_a_users_own_gitignore_is_kept(workspace, repo):
    add_task(workspace, "calc-1")
    restore(workspace, ["ownbench.toml", "records"], repo.path)
    repo.write({"new.py": ""})
    Workspace.open(repo.path)
    assert untracked(repo) == ["new.py"]

    shared = restore(workspace, ["records"], repo.path / "shared")
    (shared / ".gitignore").write_text("/runs\n")
    Workspace.open(shared)
    assert any(path.startswith("shared/records/versions/") for path in untracked(repo))


@pytest.mark.slow
def test_the_backup_holds_an_edit_that_is_not_built_yet(workspace, repo, tmp_path):
    repo.commit("Fix add (#1)", FIX)
    build(workspace, repo)
    (workspace.dataset / "calc-1/instruction.md").write_text("Adding subtracts.\n")
    restored = Workspace.open(restore(workspace, DOCUMENTED, tmp_path / "restored"))
    assert build(restored, repo)["calc-1"].is_valid
    task = Catalog.of(restored).current["calc-1"].ref
    assert (restored.task_folder(task) / "instruction.md").read_text() == "Adding subtracts.\n"
