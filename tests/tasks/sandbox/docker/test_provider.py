import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.tasks.sandbox.docker.provider import DockerProvider, has_image, remove_images, task_image
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.warehouse.workspace import Workspace
from support.machine import IMAGE


@contextmanager
def without_root():
    """Gives up root's rights for the block, since root may open any file."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_the_check_tells_an_absent_engine_from_one_that_the_user_may_not_use(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # tmp_path can be too long for a socket's address
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/docker.sock")
        monkeypatch.setenv("DOCKER_CONFIG", folder)
        with pytest.raises(SandboxUnavailableError, match=f"does not answer at unix://{folder}") as absent:
            DockerProvider().check()
        Path(folder).chmod(0)
        with pytest.raises(SandboxUnavailableError, match="refuses this user") as denied, without_root():
            DockerProvider().check()
    assert absent.value.fix.startswith("start Docker")
    assert denied.value.fix.startswith("add yourself to the `docker` group")


@pytest.mark.usefixtures("docker_workspaces")
def test_workspaces_on_one_engine_can_be_cleaned_at_the_same_time(tmp_path):
    workspaces = [Workspace.create(tmp_path / str(number)) for number in range(8)]
    with ThreadPoolExecutor(len(workspaces)) as pool:
        assert list(pool.map(remove_images, workspaces * 5)) == [0] * 40


@pytest.mark.slow
def test_cleaning_takes_the_untagged_layers_of_its_own_workspace_and_of_no_other(tmp_path, docker_workspaces):
    def failed_build(name):
        docker_workspaces.append(workspace := Workspace.create(tmp_path / name))
        (environment := tmp_path / f"{name}-task/environment").mkdir(parents=True)
        (environment / "Dockerfile").write_text(f"FROM {IMAGE}\nLABEL ownbench=task own={workspace.id}\nRUN false\n")
        with pytest.raises(EnvironmentBuildError) as failure:
            task_image(workspace, environment)
        return workspace, re.findall(r"---> (\w{12})\n", failure.value.log)[-1]

    (mine, my_layer), (_, their_layer) = failed_build("mine"), failed_build("theirs")
    remove_images(mine)
    assert [has_image(my_layer), has_image(their_layer), has_image(IMAGE)] == [False, True, True]


def test_two_workspaces_at_one_path_mark_their_containers_differently(tmp_path):
    first = Workspace.create(tmp_path / "shared").id
    (tmp_path / "shared").rename(tmp_path / "on another machine")
    assert Workspace.create(tmp_path / "shared").id != first
