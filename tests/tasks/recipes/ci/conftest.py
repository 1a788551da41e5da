import itertools

import pytest

from ownbench.tasks.recipes.ci import read_ci
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.snapshot import Snapshot
from support.repos import Repo, workflow


@pytest.fixture
def read(workspace, tmp_path):
    """Returns a function that commits files, and reads the CI jobs that test one folder."""
    numbers = itertools.count()

    def read_files(files, language="python", folder="."):
        repo = Repo(tmp_path / f"shop-{next(numbers)}", {"README.md": "", **files})
        mirror = RepoMirror.fetch(workspace, str(repo.path))
        return read_ci(Snapshot(mirror, mirror.resolve("HEAD"), folder), language)

    return read_files


@pytest.fixture
def job_of(read):
    """Returns a function that reads the one job of a workflow whose steps run the given scripts."""

    def read_job(*scripts, files=(), language="python", folder=".", **settings):
        steps = [it if isinstance(it, dict) else {"run": it} for it in scripts]
        (job,) = read(workflow(test={"steps": steps, **settings}) | dict(files), language, folder).jobs
        return job

    return read_job
