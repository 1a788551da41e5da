import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from ownbench.tasks.sandbox.docker.provider import has_image, remove_images, task_image
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.warehouse.workspace import Workspace
from support.machine import IMAGE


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
