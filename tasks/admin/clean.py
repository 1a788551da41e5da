"""Removes what ownbench can rebuild, and what is older than the retention period. Results are never removed."""

import contextlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.admin.retention import Expired, cutoff, environments_in_use, expire_transcripts
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.docker.provider import remove_images, remove_volumes
from ownbench.tasks.sandbox.local.provider import layers_unused_by
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Freed:
    """Counts what a cleanup removed."""

    sandboxes: int
    images: int | None
    """None if the Docker engine does not answer."""
    cache_bytes: int
    transcripts: int = 0
    transcript_bytes: int = 0


def clean(workspace: Workspace, days: int | None = None, *, all_caches: bool = False) -> Freed:
    """Locks the workspace and calls `free_space`."""
    with workspace.exclusively():
        return free_space(workspace, days, all_caches=all_caches)


def free_space(workspace: Workspace, days: int | None, *, all_caches: bool = False) -> Freed:
    """Removes leftover sandboxes, and the transcripts and images that are older than `days`.

    If `days` is None, it removes all images and caches, and no transcript. The caller must hold the workspace's lock.
    """
    expired = Expired() if days is None else expire_transcripts(workspace, cutoff(days))
    in_use = None if days is None or all_caches else environments_in_use(workspace, cutoff(days))
    sandboxes, images = PROVIDERS[SandboxKind.LOCAL].sweep(workspace), None
    with contextlib.suppress(SandboxUnavailableError):
        PROVIDERS[SandboxKind.DOCKER].check()
        sandboxes += PROVIDERS[SandboxKind.DOCKER].sweep(workspace)
        images = remove_images(workspace, in_use or ())
        if in_use is None:
            remove_volumes(workspace)
    caches = [workspace.cache] if in_use is None else layers_unused_by(workspace, in_use)
    return Freed(sandboxes, images, _remove(caches), expired.attempts, expired.bytes)


def _remove(folders: Sequence[Path]) -> int:
    """Removes folders, and returns the number of bytes that they held."""
    # Count each inode once, since environments share files through hard links.
    statuses = (path.lstat() for folder in folders for path in folder.rglob("*"))
    sizes = {status.st_ino: status.st_size for status in statuses}
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    return sum(sizes.values())
