"""Runs `uv pip compile` on this machine, with or without the means to run a package's own code."""

import hashlib
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from ownbench.tasks.registries import installer_environment
from ownbench.tasks.runtime.templating import render
from ownbench.warehouse.store import replacing

TIME_LIMIT_SECONDS = 600
PINS = "pins.txt"


def run_with_builds(arguments: Sequence[str], folder: Path, cache: Path) -> subprocess.CompletedProcess[str]:
    """Lets uv run the code of source distributions as the user, so it is only for the local sandbox."""
    return _run([*arguments, "--python", sys.executable], folder, cache)


def run_without_builds(arguments: Sequence[str], folder: Path, cache: Path) -> subprocess.CompletedProcess[str] | None:
    """Gives None if uv had to build a package to learn its dependencies.

    `--no-build` would make uv pass over versions that have no wheel, in silence. So uv chooses as usual, but its only
    Python is one that leaves a mark and fails. Without isolation, uv installs no build tools and makes no other Python.
    """
    mark = folder / "needs-a-build"
    options = ["--no-build-isolation", "--python", str(_python_that_builds_nothing(cache))]
    result = _run([*arguments, *options], folder, cache, OWNBENCH_BUILD_MARK=str(mark))
    return None if mark.exists() else result


def _python_that_builds_nothing(cache: Path) -> Path:
    """It is kept, because uv remembers an interpreter's answer for as long as its file is unchanged."""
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
    return subprocess.run(
        [find_uv_bin(), *arguments, "--cache-dir", str(cache)],
        cwd=folder,
        env=installer_environment() | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT_SECONDS,
    )
