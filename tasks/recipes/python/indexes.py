"""Turns the package indexes that a project's files name into settings for uv, without any credentials."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from ownbench.tasks.recipes.manifests import as_list
from ownbench.tasks.recipes.python.locks import workspace_of
from ownbench.tasks.recipes.python.manifests import Manifests, table_in
from ownbench.tasks.recipes.python.requirement_lines import REPLACING_PYPI, without_credentials
from ownbench.tasks.runtime.templating import render

PYPI = ("pypi.org", "pypi.python.org")
_OPTION = re.compile(r"(-i|--index-url|--default-index|--extra-index-url|--index|-f|--find-links)[\s=]+(\S+)")


@dataclass(frozen=True)
class Index:
    """A Python package index, or a flat list of links to packages."""

    url: str
    name: str | None = None
    """The name under which uv looks for credentials, in UV_INDEX_<NAME>_USERNAME and _PASSWORD."""
    replaces_pypi: bool = False
    is_flat: bool = False


def uv_settings(project: Manifests, lines: Iterable[str], wanted: set[str]) -> str:
    """Returns a uv.toml with the project's indexes. An explicit index is kept only if a `wanted` package uses it."""
    declared = [*_for_uv(workspace_of(project), wanted), *_for_others(project, wanted), *_in_lines(lines)]
    usable: dict[str, Index] = {}
    for index in declared:
        url = without_credentials(index.url).partition("?")[0].rstrip("/")
        # Skip PyPI and URLs that contain a variable: the user's own settings, which may name a mirror, cover those.
        if re.match(r"https?://[^$]+$", url) and urlsplit(url).hostname not in PYPI:
            is_first = not any(earlier.replaces_pypi for earlier in usable.values())
            name = index.name and re.sub(r"[^\w.-]", "-", index.name, flags=re.ASCII)
            usable.setdefault(url, Index(url, name, index.replaces_pypi and is_first, index.is_flat))
    return render(__package__, "uv.toml.j2", indexes=usable.values(), quoted=json.dumps)


def _for_uv(project: Manifests, wanted: set[str]) -> Iterator[Index]:
    settings = project.toml("uv.toml") or project.table("tool", "uv")
    in_use = _named_by(project.table("tool", "uv", "sources"), "index", wanted)
    for index in settings.get("index", []):
        if not index.get("explicit") or index.get("name") in in_use:
            yield Index(index["url"], index.get("name"), index.get("default", False), index.get("format") == "flat")
    for table in (settings, table_in(settings, "pip")):
        yield from map(Index, table.get("extra-index-url", []))
        yield from (Index(url, is_flat=True) for url in table.get("find-links", []))
        if "index-url" in table:
            yield Index(table["index-url"], replaces_pypi=True)


def _for_others(project: Manifests, wanted: set[str]) -> Iterator[Index]:
    poetry = project.table("tool", "poetry")
    in_use = {
        name
        for table in (poetry, *table_in(poetry, "group").values())
        for name in _named_by(table_in(table, "dependencies"), "source", wanted)
    }
    for source in poetry.get("source", []):
        if "url" in source and (source.get("priority") != "explicit" or source["name"] in in_use):
            yield Index(
                source["url"], source["name"], source.get("priority") == "default" or source.get("default", False)
            )
    for source in (*project.table("tool", "pdm").get("source", []), *project.toml("Pipfile").get("source", [])):
        name = source.get("name")
        yield Index(source.get("url", ""), name, name == "pypi", source.get("type") == "find_links")


def _in_lines(lines: Iterable[str]) -> Iterator[Index]:
    for option, url in (match.groups() for line in lines if (match := _OPTION.match(line))):
        yield Index(url, None, option in REPLACING_PYPI, option in ("-f", "--find-links"))


def _named_by(dependencies: dict[str, object], key: str, wanted: set[str]) -> set[str]:
    return {
        entry[key]
        for name, declared in dependencies.items()
        if canonicalize_name(name) in wanted
        for entry in as_list(declared)
        if isinstance(entry, dict) and key in entry
    }
