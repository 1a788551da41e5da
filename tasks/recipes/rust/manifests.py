"""Reads the Cargo.toml files of a workspace."""

import posixpath
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.repo.snapshot import Snapshot

type Table = dict[str, Any]

MANIFEST, LOCK = "Cargo.toml", "Cargo.lock"
DEPENDENCY_TABLES = (
    "dependencies", "dev-dependencies", "build-dependencies", "dev_dependencies", "build_dependencies",
)  # fmt: skip


def below(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def dependencies_of(manifest: Table) -> Iterator[tuple[str, Table]]:
    """Of every kind and for every system, by the name that the crate's code uses."""
    for section in (manifest, *manifest.get("target", {}).values()):
        for kind in DEPENDENCY_TABLES:
            yield from _as_tables(section.get(kind, {}))


def _as_tables(stated: Mapping[str, Any]) -> Iterator[tuple[str, Table]]:
    return ((name, {"version": value} if isinstance(value, str) else value) for name, value in stated.items())


@dataclass(frozen=True)
class Crates:
    """The workspace that a project is in, at one commit. Folders start at the top of the repository."""

    project: Snapshot

    @cached_property
    def top(self) -> Snapshot:
        return self.project.inside(".")

    @cached_property
    def root(self) -> str:
        own = self.project.folder
        for folder in map(str, (PurePosixPath(own), *PurePosixPath(own).parents)):
            if "workspace" in self.read(below(folder, MANIFEST)):
                return folder if own in self._reached_from(folder) else own
        return own

    @cached_property
    def manifests(self) -> dict[str, Table]:
        """By folder: the members, and the crates that they reach by path."""
        return self._reached_from(self.root)

    @cached_property
    def lock(self) -> str:
        return self.top.text(below(self.root, LOCK))

    @cached_property
    def config(self) -> Table:
        return self.read(below(self.root, ".cargo/config.toml")) or self.read(below(self.root, ".cargo/config"))

    @cached_property
    def external(self) -> list[tuple[str, Table]]:
        """What it takes from registries and from git, by the crate's own name."""
        shared = dict(_as_tables(self.manifests[self.root].get("workspace", {}).get("dependencies", {})))
        stated = (pair for manifest in self.manifests.values() for pair in dependencies_of(manifest))
        whole = ((name, shared.get(name, {}) | spec if spec.get("workspace") else spec) for name, spec in stated)
        return [(spec.get("package", name), spec) for name, spec in whole if "path" not in spec]

    def read(self, path: str) -> Table:
        try:
            return tomllib.loads(self.top.text(path))
        except tomllib.TOMLDecodeError as error:
            raise self.broken(path, error) from error

    def broken(self, what: str, error: Exception) -> UnbuildableError:
        return UnbuildableError(
            "has a manifest that cannot be read", f"At {self.top.commit[:8]}, {what} is malformed: {error}"
        )

    def _reached_from(self, root: str) -> dict[str, Table]:
        found: dict[str, Table] = {}
        waiting = [root]
        while waiting:
            folder = waiting.pop()
            if folder not in found and below(folder, MANIFEST) in self.top.files:
                found[folder] = self.read(below(folder, MANIFEST))
                waiting += self._named_by(folder, found[folder])
        return dict(sorted(found.items()))

    def _named_by(self, folder: str, manifest: Table) -> Iterator[str]:
        workspace = manifest.get("workspace", {})
        patches = (workspace.get("dependencies", {}), manifest.get("replace", {}), *manifest.get("patch", {}).values())
        specs = (*dependencies_of(manifest), *(pair for table in patches for pair in _as_tables(table)))
        yield from (below(folder, spec["path"]) for _, spec in specs if "path" in spec)
        crates = [posixpath.dirname(path) or "." for path in self.top.files if posixpath.basename(path) == MANIFEST]
        excluded = {below(folder, path) for path in workspace.get("exclude", ())}
        for glob in (below(folder, member) for member in workspace.get("members", ())):
            deep_enough = (crate for crate in crates if "**" in glob or crate.count("/") == glob.count("/"))
            yield from (crate for crate in deep_enough if fnmatchcase(crate, glob) and crate not in excluded)
