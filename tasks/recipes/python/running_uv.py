"""Runs `uv pip compile` on the host, either allowing or preventing builds, which run a package's own code."""

import hashlib
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from ownbench.tasks.recipes.host_installer import TIME_LIMIT_SECONDS as TIME_LIMIT_SECONDS
from ownbench.tasks.recipes.host_installer import run_installer
from ownbench.tasks.runtime.templating import render
from ownbench.warehouse.store import replacing

PINS = "pins.txt"


def run_with_builds(arguments: Sequence[str], folder: Path, cache: Path) -> subprocess.CompletedProcess[str]:
    """Runs uv with builds allowed. They run third-party code as the user, so only the local sandbox uses this."""
    return _run([*arguments, "--python", sys.executable], folder, cache)


def run_without_builds(arguments: Sequence[str], folder: Path, cache: Path) -> subprocess.CompletedProcess[str] | None:
    """Runs uv without building anything. Returns None if uv needed a build to learn a package's dependencies.

    `--no-build` would make uv silently skip versions that have no wheel. So uv chooses as usual, but its only Python is
    a stub that creates a marker file and fails. Without isolation, uv installs no build tools and no other Python.
    """
    mark = folder / "needs-a-build"
    options = ["--no-build-isolation", "--python", str(_stub_python(cache))]
    result = _run([*arguments, *options], folder, cache, OWNBENCH_BUILD_MARK=str(mark))
    return None if mark.exists() else result


def _stub_python(cache: Path) -> Path:
    """Returns the stub Python. Its file is kept, because uv caches its query of an interpreter until that changes."""
    text = render(
        __package__, "python_that_builds_nothing.sh.j2", python=sys.executable, version=platform.python_version()
    ).encode()
    path = cache.absolute() / f"python-{hashlib.sha256(text).hexdigest()[:16]}"
    if not path.exists():
        with replacing(path) as file:
            file.write(text)
            os.fchmod(file.fileno(), 0o755)
    return path


def _run(arguments: Sequence[str], folder: Path, cache: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    return run_installer([find_uv_bin(), *arguments, "--cache-dir", str(cache)], folder, **variables)
