"""Reads the Cargo.toml files of a workspace."""

import posixpath
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from ownbench.tasks.recipes.manifests import join_path, malformed
from ownbench.tasks.repo.snapshot import Snapshot

type TomlTable = dict[str, Any]

MANIFEST, LOCK = "Cargo.toml", "Cargo.lock"
DEPENDENCY_TABLES = (
    "dependencies", "dev-dependencies", "build-dependencies", "dev_dependencies", "build_dependencies",
)  # fmt: skip


def dependencies_of(manifest: TomlTable) -> Iterator[tuple[str, TomlTable]]:
    """Yields a crate's dependencies of every kind and for every target, under the names that its code uses."""
    for section in (manifest, *manifest.get("target", {}).values()):
        for kind in DEPENDENCY_TABLES:
            yield from _as_tables(section.get(kind, {}))


def _as_tables(stated: Mapping[str, Any]) -> Iterator[tuple[str, TomlTable]]:
    return ((name, {"version": value} if isinstance(value, str) else value) for name, value in stated.items())


@dataclass(frozen=True)
class CargoWorkspace:
    """The Cargo workspace that contains a project, at one commit. Paths are from the repository's root."""

    project: Snapshot

    @cached_property
    def top(self) -> Snapshot:
        return self.project.inside(".")

    @cached_property
    def root(self) -> str:
        own = self.project.folder
        for folder in map(str, (PurePosixPath(own), *PurePosixPath(own).parents)):
            if "workspace" in self.read(join_path(folder, MANIFEST)):
                return folder if own in self._reached_from(folder) else own
        return own

    @cached_property
    def manifests(self) -> dict[str, TomlTable]:
        """Returns the Cargo.toml of each member, and of each crate that they depend on by path, by folder."""
        return self._reached_from(self.root)

    @cached_property
    def lock(self) -> str:
        return self.top.text(join_path(self.root, LOCK))

    @cached_property
    def config(self) -> TomlTable:
        return self.read(join_path(self.root, ".cargo/config.toml")) or self.read(join_path(self.root, ".cargo/config"))

    @cached_property
    def external(self) -> list[tuple[str, TomlTable]]:
        """Returns the dependencies that come from a registry or git, under the crates' published names."""
        shared = dict(_as_tables(self.manifests[self.root].get("workspace", {}).get("dependencies", {})))
        stated = (pair for manifest in self.manifests.values() for pair in dependencies_of(manifest))
        whole = ((name, shared.get(name, {}) | spec if spec.get("workspace") else spec) for name, spec in stated)
        return [(spec.get("package", name), spec) for name, spec in whole if "path" not in spec]

    def read(self, path: str) -> TomlTable:
        try:
            return tomllib.loads(self.top.text(path))
        except tomllib.TOMLDecodeError as error:
            raise malformed(self.top, path, error) from error

    def _reached_from(self, root: str) -> dict[str, TomlTable]:
        found: dict[str, TomlTable] = {}
        waiting = [root]
        while waiting:
            folder = waiting.pop()
            if folder not in found and join_path(folder, MANIFEST) in self.top.files:
                found[folder] = self.read(join_path(folder, MANIFEST))
                waiting += self._named_by(folder, found[folder])
        return dict(sorted(found.items()))

    def _named_by(self, folder: str, manifest: TomlTable) -> Iterator[str]:
        workspace = manifest.get("workspace", {})
        patches = (workspace.get("dependencies", {}), manifest.get("replace", {}), *manifest.get("patch", {}).values())
        specs = (*dependencies_of(manifest), *(pair for table in patches for pair in _as_tables(table)))
        yield from (join_path(folder, spec["path"]) for _, spec in specs if "path" in spec)
        crates = [posixpath.dirname(path) or "." for path in self.top.files if posixpath.basename(path) == MANIFEST]
        excluded = {join_path(folder, path) for path in workspace.get("exclude", ())}
        for glob in (join_path(folder, member) for member in workspace.get("members", ())):
            deep_enough = (crate for crate in crates if "**" in glob or crate.count("/") == glob.count("/"))
            yield from (crate for crate in deep_enough if fnmatchcase(crate, glob) and crate not in excluded)
