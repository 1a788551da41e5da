"""Queries the user's npm registry and makes lock files, using the npm on the host."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.recipes.host_installer import TIME_LIMIT_SECONDS, UNRESOLVED, run_installer, write_files
from ownbench.tasks.recipes.javascript.locks import without_registries
from ownbench.tasks.registries import redact

_QUIET = ("--no-audit", "--no-fund", "--no-update-notifier", "--no-color", "--loglevel=error", "--logs-max=0")
# By default npm waits over a minute before it gives up on an unreachable registry.
_FAIL_FAST = ("--fetch-retries=2", "--fetch-retry-mintimeout=100", "--fetch-retry-factor=3", "--fetch-timeout=20000")
_GUARD = Path(__file__).with_name("only_git.cjs")
_NO_SUCH_VERSION = ("ETARGET", "ENOVERSIONS", "ERESOLVE")


@dataclass(frozen=True)
class NpmLock:
    """A package-lock.json that npm made, and whether it had to use later versions or ignore peer dependencies."""

    lock: str
    is_as_of_merge: bool
    ignores_peers: bool


def resolve(files: Mapping[str, str], lock_name: str, day: datetime, cache: Path) -> NpmLock:
    """Makes a lock file from the versions available on `day`, keeping any in an existing lock that still match."""
    if shutil.which("npm") is None:
        raise UnbuildableError(
            UNRESOLVED, "No lock file matches package.json, and making one needs npm. Install Node and npm."
        )
    with tempfile.TemporaryDirectory() as scratch:
        # npm names a project with no name after its folder.
        folder = Path(scratch) / "project"
        write_files(folder, files)
        for is_as_of_merge, ignores_peers in ((True, False), (True, True), (False, False), (False, True)):
            options = ["--package-lock", "--package-lock-only", "--ignore-scripts", "--lockfile-version=3"]
            options += [f"--before={day.isoformat()}"] * is_as_of_merge + ["--legacy-peer-deps"] * ignores_peers
            failure = _npm(folder, cache, "install", *options)
            if failure is None:
                lock = without_registries("npm", (folder / lock_name).read_text(encoding="utf-8"))
                return NpmLock(lock, is_as_of_merge, ignores_peers)
            if not any(code in failure for code in _NO_SUCH_VERSION):
                break
    raise _unresolved(failure)


def require_registry(wanted: Mapping[str, str]) -> None:
    """Checks that the registry has one of the packages, so that an outage fails now and not in an image build."""
    usual = (name for name, versions in wanted.items() if not re.search("[:/]", versions) and name[0] != "-")
    name = min(usual, key=lambda name: (name.startswith("@"), name), default=None)
    if name and shutil.which("npm"):
        with tempfile.TemporaryDirectory() as scratch:
            # Use an empty cache, since npm answers from a stale cache when the registry is down.
            if failure := _npm(Path(scratch), Path(scratch) / "cache", "view", name, "name"):
                raise _unresolved(failure)


def _npm(folder: Path, cache: Path, *arguments: str) -> str | None:
    """Runs npm, and returns a summary of its error output, or None if it succeeded."""
    command = ["npm", *arguments, *_QUIET, *_FAIL_FAST, f"--cache={cache}", f"--prefix={folder}"]
    try:
        done = run_installer(command, folder, NODE_OPTIONS=f"--require {json.dumps(str(_GUARD), ensure_ascii=False)}")
    except subprocess.TimeoutExpired:
        return f"nothing before the time limit of {TIME_LIMIT_SECONDS} seconds."
    if done.returncode == 0:
        return None
    lines = [re.sub(r"^npm (error|ERR!)", "", line).strip() for line in redact(done.stderr).splitlines()]
    return " ".join([line for line in lines if line and not line.startswith(("syscall", "errno", "at "))][:3])


def _unresolved(failure: str | None) -> UnbuildableError:
    return UnbuildableError(
        UNRESOLVED,
        "Check that the npm registry answers and has its packages (`registry` in ~/.npmrc selects it), or give "
        f"the project's `setup` commands in ownbench.toml. npm said: {(failure or '')[:400]}",
    )
