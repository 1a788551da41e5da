"""Frees what ownbench can make again. Records, tasks and runs are never touched."""

import contextlib
import shutil
from dataclasses import dataclass

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.docker_provider import remove_images, remove_volumes
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Freed:
    sandboxes: int
    images: int | None
    """None if the Docker engine does not answer."""
    cache_bytes: int


def clean(workspace: Workspace) -> Freed:
    with workspace.exclusively():
        sandboxes, images = PROVIDERS[SandboxKind.LOCAL].sweep(workspace), None
        with contextlib.suppress(SandboxUnavailableError):
            PROVIDERS[SandboxKind.DOCKER].check()
            sandboxes += PROVIDERS[SandboxKind.DOCKER].sweep(workspace)
            images = remove_images(workspace)
            remove_volumes(workspace)
        # By inode, since environments share files through hard links.
        sizes = {status.st_ino: status.st_size for status in (path.lstat() for path in workspace.cache.rglob("*"))}
        shutil.rmtree(workspace.cache, ignore_errors=True)
    return Freed(sandboxes, images, sum(sizes.values()))
