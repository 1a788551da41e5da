"""Reads a commit's files by their absolute paths under `ROOT`, each at most once."""

import posixpath
from collections.abc import Iterable
from functools import cached_property

from ownbench.tasks.recipes.ci.documents import Table, load_yaml
from ownbench.tasks.recipes.ci.limits import Budget, UnreadableError
from ownbench.tasks.recipes.ci.values import ROOT, absolute
from ownbench.tasks.repo.snapshot import SYMLINK, Snapshot

MAX_FILE_BYTES = 2**18
READ_COST = 500
"""The units of work for starting git once."""


class Files:
    """The files of the whole repository, since CI is described at its top even for a project in a subfolder."""

    def __init__(self, project: Snapshot) -> None:
        self.top = project.inside(".")
        self.project = absolute(project.folder)
        self.budget = Budget()
        self.entries = {f"{ROOT}/{path}": entry for path, entry in self.top.files.items()}
        self._texts: dict[str, str] = {}
        self._documents: dict[str, Table] = {}

    @cached_property
    def folders(self) -> set[str]:
        folders = {ROOT}
        for path in self.entries:
            while (path := path.rpartition("/")[0]) not in folders:
                folders.add(path)
        return folders

    def exists(self, path: str) -> bool:
        return path in self.entries or path in self.folders

    def is_behind_link(self, path: str) -> bool:
        """Returns whether a path is, or passes through, a symbolic link, which could lead out of the tree."""
        while path.startswith(f"{ROOT}/"):
            if path in self.entries and self.entries[path].mode == SYMLINK:
                return True
            path = posixpath.dirname(path)
        return False

    def read_together(self, paths: Iterable[str]) -> None:
        wanted = [path for path in paths if path not in self._texts and self.entries[path].size <= MAX_FILE_BYTES]
        if wanted:
            self.budget.spend(READ_COST)
            for path, text in self.top.texts(self.entries[path].path for path in wanted).items():
                self._texts[f"{ROOT}/{path}"] = text.removesuffix("\n").replace("\r\n", "\n")

    def text(self, path: str) -> str | None:
        """Returns a file's text, or None if it is absent or too large."""
        if path in self.entries:
            self.read_together([path])
        return self._texts.get(path)

    def document(self, path: str) -> Table:
        if path not in self._documents:
            if (text := self.text(path)) is None:
                raise UnreadableError("it is too large" if path in self.entries else "it is not in the repository")
            self.budget.spend(len(text) // 50)
            self._documents[path] = load_yaml(text)
        return self._documents[path]
