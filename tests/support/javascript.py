"""Writes package.json files for tests, and finds the real tools that javascript_tools.sh unpacks."""

import json
import os
import shutil
from pathlib import Path

from support.machine import missing

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ownbench-tests/javascript"


def manifest(test="node --test", scripts=(), **fields):
    return json.dumps({"name": "calc", "version": "1.0.0", "scripts": {"test": test, **dict(scripts)}, **fields})


def need_node():
    if not shutil.which("npm"):
        missing("Node and npm")


def tool(name):
    """Returns the folder of an unpacked tool: `debian`, `pnpm-10`, `yarn-1` or `yarn-4`."""
    need_node()
    if not TOOLS.exists():
        missing("the tools that tests/support/javascript_tools.sh unpacks")
    return TOOLS / "debian/usr" if name == "debian" else TOOLS / name
