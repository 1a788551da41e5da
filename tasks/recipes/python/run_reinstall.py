"""Reinstalls the project from the agent's work, to refresh its extensions, generated files and entry points.

This file is copied into tasks, so it uses only the standard library.

Usage: run_reinstall.py [--always]    Without the option, only after a change to the packaging.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

_PACKAGING = rb"(^|/)(pyproject\.toml|setup\.(py|cfg))$|^([^/]+/)?[^/]+/__init__\.py$"
# The version may come from git's tags, which the sandbox does not have.
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "PBR_VERSION", "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
)  # fmt: skip


def editable_projects() -> dict[str, str]:
    """Returns the version of each project that is installed in editable mode, by its folder."""
    found = {}
    for installed in metadata.distributions():
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            found[unquote(urlsplit(origin["url"]).path)] = installed.version
    return found


def main(*options: str) -> None:
    changed = Path(os.environ["OWNBENCH_CHANGED_FILES"]).read_bytes().split(b"\0")[:-1]
    is_needed = any("--always" in options or re.search(_PACKAGING, path) for path in changed)
    if not (is_needed or os.environ["OWNBENCH_REBUILD_ALL"]):
        return
    tools = Path(os.environ["OWNBENCH_PRIVATE"], "build-tools")
    env = dict(os.environ, PYTHONPATH=str(tools), PATH=f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}")
    install = ["uv", "pip", "install", "--no-config", "--no-cache", "--no-index", "--no-deps", "--no-sources"]
    for folder, version in sorted(editable_projects().items()):
        command = [*install, "--no-build-isolation", "--reinstall", "--editable", folder]
        if status := subprocess.call(command, env={**env, **dict.fromkeys(_VERSION_VARIABLES, version)}):
            sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
