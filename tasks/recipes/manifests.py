"""Holds what the manifest readers of all languages share."""

import posixpath
from typing import Any

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.repo.snapshot import Snapshot

NO_RECIPE = "has no recipe"


def malformed(snapshot: Snapshot, what: str, why: object) -> UnbuildableError:
    """Returns the error that rejects a change because one of the project's manifests cannot be parsed."""
    where = f" in `{snapshot.folder}`" if snapshot.prefix else ""
    detail = f"At commit {snapshot.commit[:8]}, {what}{where} is malformed: {str(why).rstrip('.')}."
    return UnbuildableError("has a manifest that cannot be read", detail)


def join_path(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
