"""Provides the folder in which a worker caches tasks and agents. It is a workspace that holds no results."""

import contextlib
import itertools
import os
import shutil
import threading
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ownbench.schemas.errors import OwnbenchError, SandboxUnavailableError
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.warehouse.workspace import Workspace

CACHE_VARIABLE = "OWNBENCH_WORKER_CACHE"
_claiming = threading.Lock()


def worker_workspace() -> Workspace:
    """Returns this worker process's cache folder, which the first call claims."""
    try:
        with _claiming:
            return _claim()[0]
    except OSError as error:
        fix = f"set {CACHE_VARIABLE} to a writable folder on that worker"
        raise OwnbenchError(f"its cache cannot be used: {error}.", fix) from error


@cache
def _claim() -> tuple[Workspace, BaseFileLock]:
    """Locks the first free cache folder for the life of this process, and removes what a killed worker left there."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parent = Path(os.environ.get(CACHE_VARIABLE) or caches / "ownbench").resolve()
    for number in itertools.count():
        workspace = Workspace(parent / f"worker-{number}")
        with contextlib.suppress(Timeout):
            lock = FileLock(workspace.lock("work").lock_file, thread_local=False)
            lock.acquire(blocking=False)
            break
    workspace.settings_file.touch()
    workspace.sweep_scratch()
    shutil.rmtree(workspace.root / "runs", ignore_errors=True)
    for provider in PROVIDERS.values():
        with contextlib.suppress(SandboxUnavailableError):
            provider.check()
            provider.sweep(workspace)
    return workspace, lock
