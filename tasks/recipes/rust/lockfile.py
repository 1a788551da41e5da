"""Makes a Cargo.lock for a commit that has none, from the versions available on the day of the merge."""

import subprocess
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.recipes.host_installer import UNRESOLVED, run_installer, write_files
from ownbench.tasks.recipes.manifests import join_path
from ownbench.tasks.recipes.rust.manifests import LOCK, CargoWorkspace
from ownbench.tasks.recipes.rust.skeleton import CONFIG, locked_packages, skeleton_of
from ownbench.tasks.registries import redact
from ownbench.tasks.registries.installer_configs import toml_text


@dataclass(frozen=True)
class CargoLock:
    """The text of a Cargo.lock, either committed or generated."""

    text: str
    is_late: bool = False
    """Whether resolving as of the day of the merge failed, so that today's versions were used."""


def lock_for(crates: CargoWorkspace, day: datetime) -> CargoLock:
    """Returns the commit's own Cargo.lock, or generates one as of `day` if that lacks a dependency."""
    if {name for name, _ in crates.external} <= {package["name"] for package in locked_packages(crates.lock)}:
        return CargoLock(crates.lock)
    files = skeleton_of(crates)
    # Cargo's other settings can name programs, and nothing of the repository's may run outside a sandbox.
    files[join_path(crates.root, CONFIG)] = toml_text(
        {"registries": {name: {"index": it["index"]} for name, it in crates.config.get("registries", {}).items()}}
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_files(Path(scratch), files)
        root = Path(scratch, crates.root)
        for cutoff in (["-Zunstable-options", f"--publish-time={day:%Y-%m-%dT%H:%M:%SZ}"], []):
            result = _cargo(root, "generate-lockfile", "--quiet", "--color=never", *cutoff)
            if result.returncode == 0:
                return CargoLock((root / LOCK).read_text(encoding="utf-8"), is_late=not cutoff)
        output = " ".join(redact(result.stderr).replace(scratch, "").split())[:600]
    raise UnbuildableError(UNRESOLVED, f"Check that the crate registry answers. Cargo said: {output}")


def _cargo(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        # The variable lets a stable Cargo accept --publish-time.
        return run_installer(["cargo", *arguments], folder, RUSTC_BOOTSTRAP="1")
    except FileNotFoundError as error:
        raise UnbuildableError(
            UNRESOLVED, "Cargo.lock is missing or incomplete, and making one needs `cargo`. Install Rust."
        ) from error
