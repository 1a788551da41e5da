from concurrent.futures import ThreadPoolExecutor

import pytest

from ownbench.tasks.sandbox.docker_provider import remove_images
from ownbench.warehouse.workspace import Workspace


@pytest.mark.long  # its many prunes would take layers from under other tests' builds
@pytest.mark.usefixtures("docker_workspaces")
def test_workspaces_on_one_engine_can_be_cleaned_at_the_same_time(tmp_path):
    workspaces = [Workspace.create(tmp_path / str(number)) for number in range(8)]
    with ThreadPoolExecutor(len(workspaces)) as pool:
        assert list(pool.map(remove_images, workspaces * 5)) == [0] * 40
