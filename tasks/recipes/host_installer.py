"""Runs uv, npm or Cargo on the host, to resolve dependencies in a temporary folder."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ownbench.tasks.registries import installer_environment

UNRESOLVED = "has dependencies that cannot be resolved"
TIME_LIMIT_SECONDS = 600


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def run_installer(command: Sequence[str], folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    """Runs an installer with the user's registry settings, and without their API keys."""
    return subprocess.run(
        command,
        cwd=folder,
        env=installer_environment() | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIME_LIMIT_SECONDS,
    )
