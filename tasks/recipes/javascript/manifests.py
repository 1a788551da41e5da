"""Reads a project's package.json, and those of its workspace's members."""

import json
import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import yaml

from ownbench.tasks.recipes.manifests import malformed
from ownbench.tasks.repo.snapshot import Snapshot

MANIFEST = "package.json"
PNPM_WORKSPACE = "pnpm-workspace.yaml"
DEPENDENCY_KINDS = ("dependencies", "devDependencies", "optionalDependencies")
CODE = r"\.[cm]?[jt]sx?$"
_LOCAL = re.compile(r"(file|link|portal):|\.{0,2}/")


@dataclass(frozen=True)
class PackageJson:
    """One parsed package.json, and the folder that holds it."""

    folder: str
    fields: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.fields.get("name", ""))

    @property
    def scripts(self) -> dict[str, str]:
        return self.table("scripts")

    @property
    def dependencies(self) -> dict[str, str]:
        return {name: wanted for kind in DEPENDENCY_KINDS for name, wanted in self.table(kind).items()}

    def table(self, key: str) -> dict[str, str]:
        found = self.fields.get(key)
        return {k: v for k, v in found.items() if isinstance(v, str)} if isinstance(found, dict) else {}

    def path(self, inside: str) -> str:
        return posixpath.normpath(f"{self.folder}/{inside}")


@dataclass(frozen=True)
class JsProject:
    """A JavaScript project at one commit: its root package and any workspace members."""

    snapshot: Snapshot

    @cached_property
    def root(self) -> PackageJson:
        return self._package(".")

    @cached_property
    def members(self) -> list[PackageJson]:
        globs = self.workspace_globs
        wanted = [posixpath.normpath(glob) for glob in globs if not glob.startswith("!")]
        unwanted = [posixpath.normpath(glob[1:]) for glob in globs if glob.startswith("!")]
        return [
            self._package(folder)
            for folder in self.nested_folders
            if any(_matches(glob, folder) for glob in wanted) and not any(_matches(glob, folder) for glob in unwanted)
        ]

    @property
    def packages(self) -> list[PackageJson]:
        return [self.root, *self.members]

    @property
    def nested_folders(self) -> list[str]:
        paths = map(PurePosixPath, sorted(self.snapshot.files))
        nested = (path.parent for path in paths if path.name == MANIFEST and "node_modules" not in path.parts)
        return [str(folder) for folder in nested if folder.parts]

    @cached_property
    def workspace_globs(self) -> list[str]:
        listed = self.yaml(PNPM_WORKSPACE).get("packages") or self.root.fields.get("workspaces")
        listed = listed.get("packages") if isinstance(listed, dict) else listed
        return [glob for glob in listed if isinstance(glob, str)] if isinstance(listed, list) else []

    @cached_property
    def external(self) -> dict[str, str]:
        """Returns the version range of each dependency that comes from outside the repository."""
        own = {package.name for package in self.members}
        return {
            name: wanted
            for package in self.packages
            for name, wanted in package.dependencies.items()
            if name not in own and not _LOCAL.match(wanted)
        }

    @property
    def has_path_dependencies(self) -> bool:
        overrides = (self.root.table("resolutions"), self.root.table("overrides"))
        tables = (*(package.dependencies for package in self.packages), *overrides)
        return any(_LOCAL.match(wanted) for table in tables for wanted in table.values())

    @property
    def local_manifests(self) -> list[str]:
        """Returns the paths of the package.json files of dependencies that are specified as a folder."""
        ranges = ((package, wanted) for package in self.packages for wanted in package.dependencies.values())
        folders = (package.path(wanted.split(":")[-1]) for package, wanted in ranges if _LOCAL.match(wanted))
        return [path for folder in folders if (path := f"{folder}/{MANIFEST}") in self.snapshot.files]

    def yaml(self, path: str) -> dict[str, Any]:
        try:
            found = yaml.safe_load(self.snapshot.text(path))
        except (yaml.YAMLError, RecursionError) as error:
            raise malformed(self.snapshot, path, "it is not valid YAML") from error
        return found if isinstance(found, dict) else {}

    def json(self, path: str) -> dict[str, Any]:
        try:
            found = json.loads(self.snapshot.text(path))
        except (ValueError, RecursionError) as error:
            raise malformed(self.snapshot, path, error) from error
        if not isinstance(found, dict):
            raise malformed(self.snapshot, path, "it is not a JSON object")
        return found

    def _package(self, folder: str) -> PackageJson:
        path = posixpath.normpath(f"{folder}/{MANIFEST}")
        return PackageJson(folder, self.json(path) if path in self.snapshot.files else {})


def _matches(glob: str, folder: str) -> bool:
    pieces = {"**/": "(.*/)?", "/**": "(/.*)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    alternatives = {"{": "(", ",": "|", "}": ")"} if re.fullmatch(r"([^{}]*\{[^{}]*\})+[^{}]*", glob) else {}
    tokens = re.findall(r"\*\*/|/\*\*$|\*\*|.", glob)
    return bool(re.fullmatch("".join((pieces | alternatives).get(t) or re.escape(t) for t in tokens), folder))
