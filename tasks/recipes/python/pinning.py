"""Turns requirements into exact versions, as they stood on the day of a commit."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from uv import find_uv_bin

from ownbench.schemas.errors import UnbuildableError

NO_SOLUTION = 1
TIME_LIMIT_SECONDS = 600


@dataclass(frozen=True)
class Pins:
    text: str
    as_of: datetime | None
    """None if no versions of that day would do, so that today's were taken."""


def pin(
    requirements: str, *, locked: Sequence[str], python: str, day: datetime, project: str | None, cache: Path
) -> Pins:
    if not requirements.strip():
        return Pins("", day)
    options = ["--universal", "--no-header", "--no-annotate", "--quiet", "--color=never"]
    options += ["--python", sys.executable, "--python-version", python, "--cache-dir", str(cache)]
    if project:
        # A test tool may depend on the project, whose released copy could hold the fix.
        options += ["--no-emit-package", project]
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "wanted.in").write_text(requirements, encoding="utf-8")
        # uv prefers the versions that its output file already holds.
        output = Path(scratch) / "pins.txt"
        output.write_text("\n".join(locked), encoding="utf-8")
        for as_of in (day, None):
            cutoff = ["--exclude-newer", as_of.isoformat()] if as_of else []
            result = subprocess.run(
                [find_uv_bin(), "pip", "compile", "wanted.in", "--output-file", output.name, *options, *cutoff],
                cwd=scratch,
                capture_output=True,
                text=True,
                timeout=TIME_LIMIT_SECONDS,
            )
            if result.returncode == 0:
                return Pins(output.read_text(encoding="utf-8"), as_of)
            if result.returncode != NO_SOLUTION:
                break
    raise UnbuildableError(
        "has dependencies that cannot be resolved",
        "Check that the package index answers, or give the project's `setup` commands in ownbench.toml. "
        f"uv said: {' '.join(result.stderr.split())[:600]}",
    )
