"""Generates a small sample repository, for trying ownbench without a repository of your own."""

import os
import tomllib
from importlib.resources import files
from pathlib import Path

from git import Git

from ownbench.schemas.settings import SAMPLE_SOURCE
from ownbench.tasks.repo.mirror import NO_SETTINGS
from ownbench.warehouse.workspace import Workspace


def write_sample(workspace: Workspace) -> None:
    """Writes the sample repository into the workspace. Its commits have the same ids on every machine."""
    if (workspace.root / SAMPLE_SOURCE).exists():
        return
    history = tomllib.loads((files(__package__) / "sample_history.toml").read_text(encoding="utf-8"))
    with workspace.scratch() as scratch:
        path = scratch / SAMPLE_SOURCE
        path.mkdir()
        git = Git(path)
        git.update_environment(**NO_SETTINGS, GIT_DIR=os.fspath(path / ".git"), GIT_WORK_TREE=os.fspath(path))
        git.init("--template=", "--initial-branch=main")
        for day, commit in enumerate(history["commit"], start=1):
            for edit in commit["edit"]:
                _apply(path / edit["file"], edit.get("replace"), edit["text"])
            stamp = {"NAME": "ownbench", "EMAIL": "sample@ownbench.invalid", "DATE": f"2024-06-{day:02}T12:00:00Z"}
            git.add("--all")
            git.commit(
                message=commit["message"],
                env={f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in stamp.items()},
            )
        path.rename(workspace.root / SAMPLE_SOURCE)


def _apply(path: Path, old: str | None, new: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = path.read_text(encoding="utf-8") if path.exists() else ""
    path.write_text(content.replace(old, new, 1) if old else content + new, encoding="utf-8", newline="")
