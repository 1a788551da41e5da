import os
import sys
from pathlib import Path

import pytest

from ownbench.schemas.errors import DiskFullError, SandboxUnavailableError
from ownbench.tasks.sandbox.local.provider import (
    LocalProvider,
    layers_unused_by,
    new_root,
    remove_root,
    scrubbed_environment,
    task_layer,
)
from ownbench.tasks.sandbox.provider import CREDENTIAL_FOUND, EnvironmentBuildError
from ownbench.warehouse.workspace import Workspace
from support.network import TOKEN

pytestmark = pytest.mark.usefixtures("home")


def kinds_of_layer(workspace):
    return sorted(path.name.partition("-")[0] for path in workspace.cache.glob("environments/*"))


def test_the_check_names_the_program_that_is_missing(tmp_path, monkeypatch):
    for program in ("bash", "git"):
        (tmp_path / program).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailableError, match="needs `tar`"):
        LocalProvider().check()


def test_dependencies_are_installed_once_for_two_tasks_and_neither_task_is_built_twice(workspace, make_task):
    install = "echo installing; echo package >opt/installed"
    first, second = (make_task(name, install, f"echo {name} has the $(cat opt/installed)") for name in "ab")
    logs = [LocalProvider().prepare(workspace, task.environment).splitlines() for task in (first, second, first)]
    assert [["reused" if line.startswith("Reused") else line for line in log] for log in logs] == [
        ["installing", "a has the package"],
        ["reused", "b has the package"],
        ["reused"],
    ]


def test_only_the_layers_that_no_remaining_task_needs_are_unused(workspace, make_task):
    kept, dropped = (make_task(name, setup=f"# {name}").environment for name in ("kept", "dropped"))
    task_layer(workspace, kept)
    layer, _ = task_layer(workspace, dropped)
    assert layers_unused_by(workspace, [kept]) == [layer.path]


def test_a_failed_setup_quotes_its_log_and_leaves_only_the_dependencies(workspace, make_task, tmp_path):
    task = make_task(setup="echo no compiler >&2; exit 1")
    with pytest.raises(EnvironmentBuildError) as failure:
        task_layer(workspace, task.environment)
    assert failure.value.summary.endswith("The log ends with: no compiler")
    assert (kinds_of_layer(workspace), list((tmp_path / "tmp").glob("ownbench-*/"))) == (["dependencies"], [])


def test_a_full_disk_is_not_blamed_on_the_task(workspace, make_task):
    with pytest.raises(DiskFullError):
        task_layer(workspace, make_task(install="echo No space left on device; exit 1").environment)


def test_an_installer_gets_the_index_token_but_no_api_key_and_its_log_shows_neither(workspace, make_task, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    monkeypatch.setenv("OPENAI_API_KEY", "a-model-key")
    task = make_task(install='echo "length=${#NPM_TOKEN} key=${OPENAI_API_KEY:-none} $NPM_TOKEN"')
    log = LocalProvider().prepare(workspace, task.environment)
    assert log.startswith(f"length={len(TOKEN)} key=none ")
    assert TOKEN not in log


def test_a_build_that_stores_a_credential_names_the_file_and_is_not_kept(workspace, make_task, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    with pytest.raises(EnvironmentBuildError) as failure:
        task_layer(workspace, make_task(install="echo $NPM_TOKEN >opt/npmrc").environment)
    assert (failure.value.log, kinds_of_layer(workspace)) == (f"/opt/npmrc\n{CREDENTIAL_FOUND}", [])


def test_a_sandboxs_path_has_uv_and_python_but_not_ownbenchs_virtual_environment(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([f"{sys.prefix}/bin", "/users/programs"]))
    tools, *rest = scrubbed_environment(workspace, tmp_path)["PATH"].split(os.pathsep)
    assert (sorted(path.name for path in Path(tools).iterdir()), rest) == (["python3", "uv"], ["/users/programs"])


def test_a_sweep_removes_the_sandboxes_of_its_own_workspace_only(workspace, tmp_path):
    roots = [new_root(owner) for owner in (workspace, workspace, Workspace.create(tmp_path / "other"))]
    assert LocalProvider().sweep(workspace) == 2
    assert [root.exists() for root in roots] == [False, False, True]


def test_removing_a_sandbox_takes_its_read_only_folders_and_does_not_follow_links(workspace, home):
    root, mode = new_root(workspace), home.stat().st_mode
    (root / "locked").mkdir()
    (root / "locked/link").symlink_to(home)
    (root / "locked").chmod(0o500)
    remove_root(root)
    assert (root.exists(), (home / "pip.conf").exists(), home.stat().st_mode) == (False, True, mode)
