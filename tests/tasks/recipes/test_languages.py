"""Detects which folders of a repository are projects."""

from ownbench.tasks.recipes.languages import projects_at
from ownbench.tasks.repo.mirror import RepoMirror
from support.repos import Repo


def test_projects_in_folders_are_found(workspace, tmp_path):
    files = {f"{folder}/{name}": "" for folder in ("api", "docs", "libs/core") for name in ("pyproject.toml", "a.py")}
    repository = RepoMirror.fetch(workspace, str(Repo(tmp_path / "mono", files).path))
    assert [project.path for project in projects_at(repository, "HEAD", ())] == ["api", "libs/core"]
