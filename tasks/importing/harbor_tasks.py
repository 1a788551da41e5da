"""Imports Harbor tasks that were written elsewhere, unchanged. `ownbench build` validates them later."""

import os
import re
import shutil
import tomllib
from pathlib import Path

from ownbench.schemas.records import IMPORTED, Difficulty, TaskVersion
from ownbench.tasks.importing.report import ImportReport
from ownbench.warehouse import store
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import LITTER, archive, folder_digest, sync_dataset
from ownbench.warehouse.workspace import Workspace

MAX_TASK_BYTES = 2 * 2**30
REQUIRED_FILES = ("instruction.md", "tests/test.sh")
LANGUAGES = {"typescript": "javascript"} | {
    name: name for name in ("python", "javascript", "go", "rust", "java", "ruby")
}


def task_folders(folder: Path) -> list[Path]:
    """Finds every folder under `folder` that holds a task.toml."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and "task.toml" not in files]
        if "task.toml" in files:
            found.append(Path(parent))
    return sorted(found)


def import_tasks(workspace: Workspace, folders: list[Path]) -> ImportReport:
    report, seen = ImportReport("tasks"), set()
    with workspace.exclusively():
        catalog = Catalog.of(workspace)
        for folder in folders:
            task_id = re.sub(r"[^A-Za-z0-9._-]", "-", folder.resolve().name).lstrip(".")[:80]
            try:
                if task_id in seen:
                    raise ValueError("another task in this import has the same name")
                seen.add(task_id)
                is_new = _import_task(workspace, catalog.current.get(task_id), task_id, folder)
            except (ValueError, OSError, RecursionError) as error:
                workspace.require_space()
                report.unreadable.append(f"{folder}: {error}")
            else:
                report.imported += is_new
                report.already_there += not is_new
        sync_dataset(workspace)
    return report


def _import_task(workspace: Workspace, current: TaskVersion | None, task_id: str, folder: Path) -> bool:
    """Archives one task and records its version. Returns False if the workspace already has that version."""
    _check_task_folder(folder)
    if current and current.task_digest == folder_digest(folder):
        return False
    if current and not current.is_imported:
        raise ValueError("a task that this workspace built has the same name")
    metadata = tomllib.loads((folder / "task.toml").read_text(encoding="utf-8-sig")).get("metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    tags = metadata.get("tags") if isinstance(metadata.get("tags"), list) else []
    labels = (str(label).lower() for label in [metadata.get("language"), *(tags or ())])
    difficulty = str(metadata.get("difficulty")).lower()
    lines = (folder / "instruction.md").read_text(encoding="utf-8-sig").strip().splitlines()
    with workspace.scratch() as scratch:
        shutil.copytree(folder, scratch / task_id, ignore=shutil.ignore_patterns(*LITTER))
        task = archive(workspace, task_id, scratch / task_id)
    version = TaskVersion(
        **task.model_dump(),
        repo=IMPORTED,
        pr=None,
        merge_commit=None,
        title=lines[0].strip("# ")[:200] if lines else "",
        language=next((LANGUAGES[label] for label in labels if label in LANGUAGES), "unknown"),
        difficulty=Difficulty(difficulty) if difficulty in Difficulty else None,
        settings_digest="",
    )
    store.write(workspace, version)
    return True


def _check_task_folder(folder: Path) -> None:
    """Raises ValueError if a task lacks a required file, links outside itself, or is too large."""
    if missing := [name for name in REQUIRED_FILES if not (folder / name).is_file()]:
        raise ValueError(f"it has no {missing[0]}")
    size = 0
    for path in folder.rglob("*"):
        # Copying the task would bring the link's target into a sandbox.
        if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
            raise ValueError(f"{path.relative_to(folder)} is a link to something other than a file in the task")
        if (size := size + path.lstat().st_size) > MAX_TASK_BYTES:
            raise ValueError("the task is over 2 GB")
