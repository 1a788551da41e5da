"""Reads go.mod and go.work."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from ownbench.tasks.recipes.manifests import join_path
from ownbench.tasks.repo.snapshot import Snapshot

_WORD = re.compile(r'"([^"]*)"|`([^`]*)`|(//.*)|([()]|[^\s()]+)')


@dataclass(frozen=True)
class Directive:
    """One statement of a go.mod or go.work, such as `require example.com/a v1.0.0`."""

    verb: str
    words: tuple[str, ...]
    is_indirect: bool


def directives(text: str) -> Iterator[Directive]:
    block: list[str] = []
    for line in text.splitlines():
        found = _WORD.findall(line)
        words = [quoted or raw or bare for quoted, raw, comment, bare in found if not comment]
        if words[-1:] == ["("]:
            block = words[:1]
        elif words == [")"]:
            block = []
        elif words and len(words := block + words) > 1:
            yield Directive(words[0], tuple(words[1:]), re.search(r"//\s*indirect\b", line) is not None)


@dataclass(frozen=True)
class GoModule:
    """A Go module and the repository's other modules that it is built with. Paths are from the repository's root."""

    project: Snapshot

    @cached_property
    def _top(self) -> Snapshot:
        return self.project.inside(".")

    @cached_property
    def nearest_workspace(self) -> str | None:
        """Returns the path of the go.work that Go would find, whether or not it lists this module."""
        folder = PurePosixPath(self.project.folder)
        candidates = (str(parent / "go.work") for parent in (folder, *folder.parents))
        return next((path for path in candidates if path in self._top.files), None)

    @cached_property
    def workspace(self) -> str | None:
        path = self.nearest_workspace
        return path if path and self.project.folder in self._folders_named_in(path) else None

    @cached_property
    def manifests(self) -> list[str]:
        found = [join_path(self.project.folder, "go.mod"), *filter(None, [self.workspace])]
        for path in found:
            named = (join_path(folder, "go.mod") for folder in self._folders_named_in(path))
            found += [other for other in dict.fromkeys(named) if other in self._top.files and other not in found]
        return found

    @cached_property
    def requirements(self) -> list[Directive]:
        """Returns the `require` directives for modules from outside the repository."""
        stated = [directive for path in self.manifests for directive in directives(self._top.text(path))]
        own = {directive.words[0] for directive in stated if directive.verb == "module"}
        return [found for found in stated if found.verb == "require" and found.words[0] not in own]

    @property
    def is_vendored(self) -> bool:
        folder = posixpath.dirname(self.workspace or self.manifests[0])
        return join_path(folder, "vendor/modules.txt") in self._top.files

    def files(self) -> dict[str, str]:
        """Returns the text of every file that `go mod download` reads, by path."""
        sums = (path.removesuffix(".mod") + ".sum" for path in self.manifests)
        return {path: self._top.text(path) for path in (*self.manifests, *sums) if path in self._top.files}

    def _folders_named_in(self, manifest: str) -> list[str]:
        return [
            join_path(posixpath.dirname(manifest), found.words[-1])
            for found in directives(self._top.text(manifest))
            if found.verb == "use" or (found.verb == "replace" and found.words[-1].startswith("."))
        ]
