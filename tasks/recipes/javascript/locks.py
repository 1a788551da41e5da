"""Removes registry URLs from lock files, so that a task installs from whichever registry its user has."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from ownbench.tasks.recipes.javascript.installers import InstallerKind
from ownbench.tasks.recipes.javascript.manifests import JsProject, PackageJson

_USERINFO = re.compile(r"(?<=://)(?!git@)[^\s/?#\"']+@")


def without_credentials(text: str) -> str:
    return _USERINFO.sub("", text)


def without_registries(kind: InstallerKind, lock: str) -> str:
    """Removes registry URLs and credentials from a lock file. A dependency that is specified by URL keeps its URL."""
    return without_credentials({"npm": _npm, "pnpm": _pnpm, "yarn": _yarn, "berry": _berry}[kind](lock))


def npm_lock_fits(project: JsProject, lock: str) -> bool:
    """Returns whether a lock file matches the project's package.json files. `npm ci` refuses one that does not."""
    locked = json.loads(lock)
    if "packages" not in locked:
        return project.external.keys() <= set(locked.get("dependencies", {}))
    entries = {folder or ".": entry for folder, entry in locked["packages"].items()}
    return all(PackageJson(".", entries.get(it.folder, {})).dependencies == it.dependencies for it in project.packages)


def _npm(lock: str) -> str:
    locked = json.loads(lock)
    entries = list(_tables(locked))
    asked_for = {value for entry in entries for key, value in entry.items() if key != "resolved" and type(value) is str}
    for entry in entries:
        url = entry.get("resolved")
        if isinstance(url, str) and url.startswith(("http://", "https://")) and url not in asked_for:
            del entry["resolved"]
    return json.dumps(locked, indent=2, ensure_ascii=False) + "\n"


def _tables(table: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield table
    for value in table.values():
        if isinstance(value, dict):
            yield from _tables(value)


def _pnpm(lock: str) -> str:
    def entry(found: re.Match[str]) -> str:
        is_by_version = re.match(r"  '?/?(@[^/@]+/)?[^/@]+[@/]\d+\.\d+\.\d", found[0])
        return re.sub(r", (tarball|registry): [^,}]+", "", found[0]) if is_by_version else found[0]

    return re.sub(r"(?m)^  \S.*\n    resolution: \{integrity: [^,}]+, .*", entry, lock)


def _yarn(lock: str) -> str:
    """Replaces each registry URL with a `registry:` placeholder for install.sh to fill, as Yarn Classic needs one."""

    def entry(found: re.Match[str]) -> str:
        wanted, between, url = found[1], found[2], found[3]
        by_version = re.match(r'"?(?:[^,]+?@npm:)?((?:@[^/@]+/)?[^@]+)@[^:/,]*(?:,|"?:\s*$)', wanted)
        if by_version is None:
            return found[0]
        name, parts = by_version[1], urlsplit(url)
        _, is_usual, file = parts.path.rpartition("/-/")
        path = f"{name}/-/{file.rpartition('/')[2]}" if is_usual else parts.path
        return f'{wanted}\n{between}  resolved "registry:{name} {path}#{parts.fragment}"'

    return re.sub(r'(?m)^([^\s#].*)\n((?:  (?!resolved).*\n)*)  resolved "(http[^"]+)"', entry, lock)


def _berry(lock: str) -> str:
    return re.sub(r'::__archiveUrl=[^"\s#]+|%3A%3A__archiveUrl=[^"\s#]+', "", lock)
