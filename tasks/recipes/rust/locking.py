"""Makes a Cargo.lock for a commit that has none, from the versions of its day."""

import subprocess
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.recipes.rust.manifests import LOCK, Crates, below
from ownbench.tasks.recipes.rust.skeleton import CONFIG, locked_packages, skeleton_of
from ownbench.tasks.registries import installer_environment, redact
from ownbench.tasks.registries.installer_configs import toml_text

REASON = "has dependencies that cannot be resolved"
TIME_LIMIT_SECONDS = 600


@dataclass(frozen=True)
class Lock:
    text: str
    is_late: bool = False
    """Whether no versions of the day would do, so that today's were taken."""


def lock_for(crates: Crates, day: datetime) -> Lock:
    """The commit's own, unless that lacks one of its dependencies."""
    if {name for name, _ in crates.external} <= {package["name"] for package in locked_packages(crates.lock)}:
        return Lock(crates.lock)
    files = skeleton_of(crates)
    # Cargo's other settings can name programs, and nothing of the repository's may run outside a sandbox.
    files[below(crates.root, CONFIG)] = toml_text(
        {"registries": {name: {"index": it["index"]} for name, it in crates.config.get("registries", {}).items()}}
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text, encoding="utf-8")
        root = Path(scratch, crates.root)
        for cutoff in (["-Zunstable-options", f"--publish-time={day:%Y-%m-%dT%H:%M:%SZ}"], []):
            result = _cargo(root, "generate-lockfile", "--quiet", "--color=never", *cutoff)
            if result.returncode == 0:
                return Lock((root / LOCK).read_text(encoding="utf-8"), is_late=not cutoff)
        said = " ".join(redact(result.stderr).replace(scratch, "").split())[:600]
    raise UnbuildableError(REASON, f"Check that the registry answers. Cargo said: {said}")


def _cargo(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["cargo", *arguments],
            cwd=folder,
            # This lets a stable Cargo take --publish-time.
            env=installer_environment() | {"RUSTC_BOOTSTRAP": "1"},
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT_SECONDS,
        )
    except FileNotFoundError as error:
        raise UnbuildableError(
            REASON, "It has no whole Cargo.lock, and making one takes `cargo` on this machine. Install Rust."
        ) from error
