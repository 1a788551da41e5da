"""Makes the recipe for a Cargo package or workspace."""

import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

from ownbench.schemas.ci import CiJob
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.manifests import NO_RECIPE, join_path, malformed
from ownbench.tasks.recipes.recipe import Recipe, UvRunner
from ownbench.tasks.recipes.rust.features import more_features
from ownbench.tasks.recipes.rust.lockfile import CargoLock, lock_for
from ownbench.tasks.recipes.rust.manifests import LOCK, MANIFEST, CargoWorkspace
from ownbench.tasks.recipes.rust.skeleton import added_dependencies_crate, locked_packages, skeleton_of
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.runtime.templating import render

PLACE_INLINE_TESTS = 'python3 -I "$OWNBENCH_ROOT/tests/run_inline.py" "$OWNBENCH_ROOT/tests/plan.json" || exit'
REPAIR_TESTS = 'python3 -I "$OWNBENCH_ROOT/tests/run_repairs.py" || exit'  # run_cargo.py does this as it builds
CARGO_TEST = 'python3 -I "$OWNBENCH_ROOT/tests/run_cargo.py" {report}'
LATE = "Cargo could not resolve the dependencies as of the day of the merge, so later ones are pinned."
_DEBIAN_PACKAGES = {
    "cc": ("g++", "make"),
    "clang-sys": ("libclang-dev",),
    "cmake": ("cmake",),
    "libsqlite3-sys": ("libsqlite3-dev",),
    "openssl-sys": ("libssl-dev", "perl"),
    "pkg-config": ("pkg-config",),
    "pq-sys": ("libpq-dev",),
    "prost-build": ("protobuf-compiler",),
}


class Rust:
    """Implements `Language` for projects that have a Cargo.toml."""

    name = "rust"
    manifests: tuple[str, ...] = (MANIFEST,)
    has_workspaces = True

    def recognises(self, snapshot: Snapshot) -> bool:
        return MANIFEST in snapshot.files and any(path.endswith(".rs") for path in snapshot.files)

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings, job: CiJob) -> Recipe:
        if MANIFEST not in base.files or MANIFEST not in merged.files:
            raise UnbuildableError(NO_RECIPE, f"`{base.folder}` had no {MANIFEST} before or after the change.")
        before, after = CargoWorkspace(base), CargoWorkspace(merged)
        try:
            added, features = _added(before, after), more_features(after)
        except (AttributeError, KeyError, TypeError) as error:
            raise malformed(merged, f"a {MANIFEST}", error) from error
        options = [shlex.quote(f"--features={','.join(features)}")] if features else []
        pinned = base.text("rust-toolchain.toml") + base.text("rust-toolchain")
        return Recipe(
            language=self.name,
            summary="Rust, tested with `cargo test`",
            image="rust:1-slim-bookworm",
            packages=("gcc", "libc6-dev", "python3"),
            toolchain=None,
            activate=render(__package__, "activate.sh.j2", needs_nightly="nightly" in pinned),
            install=render(__package__, "install.sh.j2", projects=[]),
            setup=(),
            test=f"{PLACE_INLINE_TESTS}; "
            + (f"{REPAIR_TESTS}; {settings.test}" if settings.test else " ".join([CARGO_TEST, *options, "{files}"])),
            id_style="dotted",
            test_file_pattern=r"\.rs$",
            skip_argument=None if settings.test else "--ignore={file}",
            helpers=tuple(sorted(Path(__file__).parent.glob("run_*.py"))),
            added_dependencies=added,
            litter=(LOCK,),
            programs=("cargo", "cc"),
        )

    def freeze(self, recipe: Recipe, base: Snapshot, merged: Snapshot, cache: Path, run_uv: UvRunner) -> Recipe:
        before, after = CargoWorkspace(base), CargoWorkspace(merged)
        is_vendored = any("directory" in source for source in before.config.get("source", {}).values())
        if is_vendored or not (before.external or after.external):
            return recipe
        try:
            old, new = _locks(before, after)
        except tomllib.TOMLDecodeError as error:
            raise malformed(merged, LOCK, error) from error
        skeleton = skeleton_of(before) | {join_path(before.root, LOCK): old.text}
        added = added_dependencies_crate(new.text, locked_packages(old.text))
        names = {package["name"] for lock in (old, new) for package in locked_packages(lock.text)}
        return replace(
            recipe,
            packages=(*recipe.packages, *(it for name in sorted(names) for it in _DEBIAN_PACKAGES.get(name, ()))),
            install=render(
                __package__,
                "install.sh.j2",
                projects=[join_path("base", before.root), *(["added"] if added else [])],
                features=more_features(before),
            ),
            dependency_files={f"base/{path}": text for path, text in skeleton.items() if path != LOCK or text}
            | {f"added/{path}": text for path, text in added.items()},
            warnings=(LATE,) if old.is_late or new.is_late else (),
        )

    def shipped(self, snapshot: Snapshot) -> set[str]:
        return set()


def _locks(before: CargoWorkspace, after: CargoWorkspace) -> tuple[CargoLock, CargoLock]:
    day = after.project.committed_at
    old = lock_for(before, day)
    return old, old if (before.external, before.lock) == (after.external, after.lock) else lock_for(after, day)


def _added(before: CargoWorkspace, after: CargoWorkspace) -> tuple[str, ...]:
    known = {name for name, _ in before.external}
    new = {name: spec.get("version") or spec.get("git", "") for name, spec in after.external if name not in known}
    return tuple(f"{name} {version}".strip() for name, version in sorted(new.items()))
