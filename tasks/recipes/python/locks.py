"""Reads the versions in a Python project's lock files."""

import posixpath
from collections.abc import Iterator
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from ownbench.tasks.recipes.manifests import as_list
from ownbench.tasks.recipes.python.manifests import Manifests, table_in
from ownbench.tasks.recipes.python.requirement_lines import exact_versions, from_file, marker_applies

TOML_LOCKS = ("pylock.toml", "pdm.lock", "poetry.lock", "uv.lock")
PINNED_FILES = ("constraints.txt", "requirements-dev.lock", "requirements.lock", "requirements.txt")


def locked_versions(project: Manifests, python: str | None = None) -> dict[str, str]:
    """Returns each locked package's version. If a package has several, returns the one for the given Python."""
    versions = exact_versions(line for path in PINNED_FILES for line in from_file(project.snapshot, path))
    for section in ("develop", "default"):
        packages = table_in(project.json("Pipfile.lock"), section)
        versions |= exact_versions(name + package.get("version", "") for name, package in packages.items())
    for package in _packages(project):
        if "version" in package and (python is None or _is_for(package, python)):
            versions[canonicalize_name(package["name"])] = package["version"]
    return versions


def locked_commit(project: Manifests, name: str) -> str | None:
    """Returns the commit at which a git dependency is locked, if there is one."""
    for package in _packages(project):
        if canonicalize_name(package["name"]) == name:
            source = table_in(package, "source")
            return source.get("resolved_reference") or source.get("git", "").partition("#")[2] or None
    return None


def workspace_of(project: Manifests) -> Manifests:
    """Returns the nearest uv workspace that contains the project, or the project itself if there is none."""
    folder = project.snapshot.folder
    while folder != "." and "workspace" not in project.table("tool", "uv"):
        folder = posixpath.dirname(folder) or "."
        around = Manifests(project.snapshot.inside(folder))
        if "workspace" in around.table("tool", "uv") and "uv.lock" not in project.snapshot.files:
            return around
    return project


def _packages(project: Manifests) -> Iterator[dict[str, Any]]:
    holder = workspace_of(project)
    for path in TOML_LOCKS:
        lock = holder.toml(path)
        yield from lock.get("package") or lock.get("packages") or []


def _is_for(package: dict[str, Any], python: str) -> bool:
    markers = package.get("resolution-markers") or package.get("markers") or package.get("marker") or []
    markers = list(markers.values()) if isinstance(markers, dict) else as_list(markers)
    try:
        return not markers or any("extra" in marker or marker_applies(Marker(marker), python) for marker in markers)
    except (KeyError, ValueError):
        return True
