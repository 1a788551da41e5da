"""The Dockerfiles of tasks, and how they are built."""

import json
import os
import re
from contextlib import closing

import pytest

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.requests import Selection
from ownbench.tasks.build.task import write_task
from ownbench.tasks.sandbox import remote
from ownbench.tasks.sandbox.docker.build import build_image
from ownbench.tasks.sandbox.docker.provider import engine
from support.machine import IMAGE
from support.repos import BASE, FIX, Repo, inside
from support.stages import candidates

pytestmark = pytest.mark.slow


def written(workspace, tmp_path, *images):
    folders = [f"part-{number}" for number in range(len(images))]
    repo = Repo(tmp_path / "shop", {path: text for name in folders for path, text in inside(name, BASE).items()})
    repo.commit("Fix add (#1)", {path: text for name in folders for path, text in inside(name, FIX).items()})
    projects = (
        f'[[repo.shop.project]]\npath = "{name}"\nimage = "{image}"\nlanguage = "other"\ntest = "check {{report}}"\n'
        for name, image in zip(folders, images, strict=True)
    )
    workspace.settings_file.write_text(f"[repo.shop]\nsource = {json.dumps(str(repo.path))}\n{''.join(projects)}")
    found = candidates(workspace, "shop", Selection(limit=1))
    return write_task(found.repository, found.changes[0], tmp_path / "task", workspace.cache).folder


def stages(task):
    return len(re.findall(r"(?m)^FROM ", (task.environment / "Dockerfile").read_text()))


def test_a_task_of_one_image_has_one_stage_and_an_older_one_is_given_one_for_a_remote_sandbox(workspace, tmp_path):
    task = written(workspace, tmp_path, IMAGE)
    assert stages(task) == 1
    dockerfile = task.environment / "Dockerfile"
    dockerfile.write_text(dockerfile.read_text().replace("\nCOPY project", "\nFROM dependencies\nCOPY project"))
    assert (stages(remote.with_network_allowlist(task, tmp_path / "copy", None, installs=False)), stages(task)) == (
        1,
        2,
    )


def test_a_task_of_two_images_has_the_library_that_node_26_needs(workspace, tmp_path):
    task = written(workspace, tmp_path, IMAGE, "node:26-bookworm-slim")
    assert re.search(r"apt-get install .* libatomic1\b", (task.environment / "Dockerfile").read_text())


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "environment").mkdir()
    (tmp_path / "environment/project").write_text(str(tmp_path))
    (tmp_path / "environment/Dockerfile").write_text(f"FROM {IMAGE}\nCOPY project /\n")
    return tmp_path / "environment"


@pytest.mark.parametrize(
    "text", ["FROM {}\nRUN date >/{}\n", "FROM {} AS dependencies\nRUN date >/{}\nFROM dependencies\n"]
)
def test_a_task_is_one_layer_on_the_shared_image_in_either_form_of_dockerfile(workspace, docker, environment, text):
    (environment / "Dockerfile").write_text(text.format(IMAGE, workspace.id) + "COPY project /\n")
    shared, own = (f"ownbench-{workspace.id}:{name}" for name in ("dependencies", "task"))
    build_image(engine(), environment, shared, "dependencies", workspace.cache / "layers")
    build_image(engine(), environment, own, None, workspace.cache / "layers")
    shared_layers, own_layers = (engine().images.get(tag).attrs["RootFS"]["Layers"] for tag in (shared, own))
    assert own_layers[:-1] == shared_layers


@pytest.mark.parametrize("config", [{"credsStore": "ours"}, {"credHelpers": {"registry.example": "ours"}}])
def test_a_credential_helper_that_is_missing_is_done_without_and_one_that_fails_is_named(
    workspace, docker, environment, tmp_path, monkeypatch, config
):
    def build():
        with closing(engine.__wrapped__()) as client:
            return build_image(client, environment, f"ownbench-{workspace.id}:task", None, workspace.cache / "layers")

    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert "Successfully built" in build()

    (helper := tmp_path / "docker-credential-ours").write_text("#!/bin/sh\necho the keychain is locked; exit 1\n")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(SandboxUnavailableError, match=r"credential helper failed.*the keychain is locked"):
        build()
