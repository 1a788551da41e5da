"""A run is not disturbed by what changes around it: the workspace's place, its Python, or an agent's folder."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from ownbench.tasks.agents.matrix import choose_configs
from ownbench.tasks.agents.resolve import keep_folders, resolve_config
from ownbench.tasks.sandbox.local.provider import layers_unused_by, task_layer
from ownbench.warehouse.workspace import Workspace
from support.repos import FIX
from support.stages import build_one, trial


def environment(folder, install="mkdir opt/installed"):
    for name, script in {"dependencies/install.sh": install, "project/setup.sh": f"mkdir repo # {folder}"}.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(script)
    return folder


def is_reused(workspace, folder):
    return task_layer(workspace, folder)[1].startswith("Reused the environment task")


@pytest.mark.slow
def test_the_oracle_passes_in_a_workspace_that_was_moved(workspace, repo, tmp_path):
    repo.commit("Fix add (#1)", FIX)
    build_one(workspace, repo)
    moved = Workspace(workspace.root.rename(tmp_path / "moved"))
    assert trial(moved, "oracle").outcome == "pass"


def test_a_copy_of_a_workspace_builds_its_own_environments_and_removes_the_stale(workspace, tmp_path):
    used, other = (environment(tmp_path / name, 'echo "$OWNBENCH_CACHE" >opt/cache') for name in ("used", "other"))
    assert [is_reused(workspace, folder) for folder in (used, other, used)] == [False, False, True]
    copy = Workspace(shutil.copytree(workspace.root, tmp_path / "copy", symlinks=True))
    assert len(layers_unused_by(copy, [used, other])) == 3
    layer, _ = task_layer(copy, used)
    assert Path((layer.path / "root/opt/cache").read_text().strip()).is_relative_to(copy.root)
    assert len(list(copy.cache.glob("environments/*"))) == 2
    assert is_reused(copy, used)
    assert is_reused(workspace, other)


def test_an_environment_that_does_not_say_where_it_was_saved_is_built_again(workspace, tmp_path):
    folder = environment(tmp_path / "environment")
    facts = task_layer(workspace, folder)[0].path / "layer.json"
    facts.write_text(json.dumps({key: json.loads(facts.read_text())[key] for key in ("built_in", "mentions")}))
    assert [is_reused(workspace, folder) for _ in range(2)] == [False, True]


def test_an_environment_is_built_again_when_its_python_is_another_or_has_gone(workspace, tmp_path, monkeypatch):
    folder = environment(tmp_path / "environment", 'ln -s "$(command -v python3)" opt/python')
    layer = task_layer(workspace, folder)[0]
    other = tmp_path / "python"
    other.touch(0o755)
    monkeypatch.setattr(sys, "executable", str(other))
    assert [is_reused(workspace, folder) for _ in range(2)] == [False, True]
    other.unlink()
    assert not layer.is_usable


def test_a_kept_folder_has_its_configs_id_and_no_later_edit(workspace, tmp_path):
    (agent := tmp_path / "agent").mkdir()
    (agent / "run").write_text("first")
    (agent / "run").chmod(0o755)
    (tmp_path / "prompt").write_text("Be brief.")
    for name, target in {"alias": "run", "prompt": "../prompt", "broken": "nowhere"}.items():
        (agent / name).symlink_to(target)
    workspace.settings_file.write_text(
        '[[config]]\nname = "own"\nharness = "command"\ncommand = "run"\nfolder = "../agent"'
    )
    (config_spec,) = choose_configs(workspace.settings(), ["own"], "docker")
    planned = resolve_config(workspace, config_spec)
    assert not workspace.cache.exists()

    copy = keep_folders(workspace, [config_spec])["own"]
    (agent / "run").write_text("second")
    started = resolve_config(workspace, config_spec, copy)
    assert started.config == planned.config != resolve_config(workspace, config_spec).config
    assert ((started.folder / "alias").read_text(), (copy / "run").stat().st_mode & 0o777) == ("first", 0o755)

    assert (keep_folders(workspace, [config_spec])["own"] / "run").read_text() == "second"
    assert not copy.exists()
