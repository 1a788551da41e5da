"""Asks the user's npm registry, through the npm on this machine."""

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
from ownbench.tasks.recipes.javascript.locks import without_registries
from ownbench.tasks.registries import installer_environment, redact

UNRESOLVED = "has dependencies that cannot be resolved"
TIME_LIMIT_SECONDS = 600
_QUIET = ("--no-audit", "--no-fund", "--no-update-notifier", "--no-color", "--loglevel=error", "--logs-max=0")
# By default npm waits over a minute before it gives up on a registry that is not there.
_IMPATIENT = ("--fetch-retries=2", "--fetch-retry-mintimeout=100", "--fetch-retry-factor=3", "--fetch-timeout=20000")
_GUARD = Path(__file__).with_name("only_git.cjs")
_NO_SUCH_VERSION = ("ETARGET", "ENOVERSIONS", "ERESOLVE")


@dataclass(frozen=True)
class Resolved:
    lock: str
    is_of_the_day: bool
    ignores_peers: bool


def resolve(files: Mapping[str, str], lock_name: str, day: datetime, cache: Path) -> Resolved:
    """Locks the versions of a day. Those in a lock file among `files` are kept where they still fit."""
    if shutil.which("npm") is None:
        raise UnbuildableError(
            UNRESOLVED, "It has no lock file that fits package.json, so npm must make one. Install Node and npm."
        )
    with tempfile.TemporaryDirectory() as scratch:
        # npm names a project with no name after its folder.
        folder = Path(scratch) / "project"
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        for is_of_the_day, ignores_peers in ((True, False), (True, True), (False, False), (False, True)):
            options = ["--package-lock", "--package-lock-only", "--ignore-scripts", "--lockfile-version=3"]
            options += [f"--before={day.isoformat()}"] * is_of_the_day + ["--legacy-peer-deps"] * ignores_peers
            complaint = _npm(folder, cache, "install", *options)
            if complaint is None:
                lock = without_registries("npm", (folder / lock_name).read_text(encoding="utf-8"))
                return Resolved(lock, is_of_the_day, ignores_peers)
            if not any(code in complaint for code in _NO_SUCH_VERSION):
                break
    raise _unresolved(complaint)


def require_registry(wanted: Mapping[str, str]) -> None:
    """Asks for one of the packages, so that a registry which is not there costs a moment and not an image."""
    usual = (name for name, versions in wanted.items() if not re.search("[:/]", versions) and name[0] != "-")
    name = min(usual, key=lambda name: (name.startswith("@"), name), default=None)
    if name and shutil.which("npm"):
        with tempfile.TemporaryDirectory() as scratch:
            # With a cache of its own, since npm answers from a stale one when the registry does not.
            if complaint := _npm(Path(scratch), Path(scratch) / "cache", "view", name, "name"):
                raise _unresolved(complaint)


def _npm(folder: Path, cache: Path, *arguments: str) -> str | None:
    """What went wrong, if anything did."""
    try:
        done = subprocess.run(
            ["npm", *arguments, *_QUIET, *_IMPATIENT, f"--cache={cache}", f"--prefix={folder}"],
            cwd=folder,
            env=installer_environment() | {"NODE_OPTIONS": f"--require {json.dumps(str(_GUARD), ensure_ascii=False)}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"nothing, in {TIME_LIMIT_SECONDS} s"
    if done.returncode == 0:
        return None
    lines = [re.sub(r"^npm (error|ERR!)", "", line).strip() for line in redact(done.stderr).splitlines()]
    return " ".join([line for line in lines if line and not line.startswith(("syscall", "errno", "at "))][:3])


def _unresolved(complaint: str | None) -> UnbuildableError:
    return UnbuildableError(
        UNRESOLVED,
        "Check that the npm registry answers and has its packages (`registry` in ~/.npmrc names another), or give "
        f"the project's `setup` commands in ownbench.toml. npm said: {(complaint or '')[:400]}",
    )
