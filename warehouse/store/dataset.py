"""Hashes task folders, archives them in `records/`, and keeps the Harbor dataset in `tasks/` up to date."""

import hashlib
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from ownbench.schemas.records import Status, TaskRef
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace

LITTER = ("__pycache__", "*.pyc", ".DS_Store", "*.swp", "*.swo", "*~")


def folder_digest(folder: Path) -> str:
    """Hashes the names and contents of a folder's files. For a task, Harbor computes the same digest."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    digest = hashlib.sha256()
    for name in sorted(name.as_posix() for name in names if not any(map(_is_ignored, name.parts))):
        with (folder / name).open("rb") as file:
            digest.update(f"{name}\0{hashlib.file_digest(file, 'sha256').hexdigest()}\n".encode())
    return digest.hexdigest()


def _is_ignored(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in LITTER)


def archive(workspace: Workspace, task_id: str, folder: Path) -> TaskRef:
    """Moves a task's folder from the workspace's scratch space into the records."""
    task = TaskRef(task_id=task_id, task_digest=folder_digest(folder))
    destination = workspace.task_folder(task)
    if not destination.exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(destination)
    return task


def dataset_digests(workspace: Workspace) -> dict[str, str]:
    """Returns the digest of each folder in `tasks/`, by task id."""
    return {folder.name: folder_digest(folder) for folder in workspace.dataset.glob("*/")}


def is_edit(catalog: Catalog, task_id: str, digest: str) -> bool:
    """Says whether a folder in `tasks/` holds a user's edit that has not yet become a valid version."""
    current = catalog.current.get(task_id)
    if current is None or current.edit_digest == digest:
        return current is None or not catalog.valid_in(current.ref)
    known = catalog.versions.get(TaskRef(task_id=task_id, task_digest=digest))
    # The files of a version from before the latest edit can only have been put back by hand.
    return known is None or current.edit_digest not in (None, known.edit_digest)


def sync_dataset(workspace: Workspace) -> list[str]:
    """Updates `tasks/` to hold the current valid tasks. Folders that a user edited are kept, and their ids returned."""
    with workspace.lock("dataset"):
        catalog = Catalog.of(workspace)
        wanted = {task.ref for task in catalog.tasks(Status.PENDING, Status.APPROVED)}
        present = {TaskRef(task_id=name, task_digest=digest) for name, digest in dataset_digests(workspace).items()}
        edited = {task.task_id for task in present if is_edit(catalog, task.task_id, task.task_digest)}
        for task in present - wanted:
            if task.task_id not in edited:
                with workspace.scratch() as scratch:
                    (workspace.dataset / task.task_id).rename(scratch / "outdated")
        for task in wanted - present:
            if task.task_id not in edited and workspace.task_folder(task).is_dir():
                workspace.dataset.mkdir(exist_ok=True)
                with workspace.scratch() as scratch:
                    shutil.copytree(workspace.task_folder(task), scratch / "new")
                    (scratch / "new").rename(workspace.dataset / task.task_id)
        return sorted(edited)
