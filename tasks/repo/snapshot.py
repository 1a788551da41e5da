"""Reads the files of one commit straight from git's objects, with no checkout."""

import io
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from git import GitCommandError

from ownbench.tasks.repo.mirror import RepoMirror

SUBMODULE = "160000"
SYMLINK = "120000"
EXECUTABLE = "100755"
MAX_TEXT_BYTES = 16 * 2**20
MAX_CODE_BYTES = 2**20
LFS_POINTER_SIZES = range(100, 300)


def lfs_object_id(content: bytes) -> str | None:
    pointer = re.match(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n", content)
    return pointer[1].decode() if pointer else None


@dataclass(frozen=True)
class TreeEntry:
    """Describes one file of a commit, as `git ls-tree` lists it."""

    path: str
    mode: str
    object_id: str
    size: int
    is_present: bool
    """False for a submodule, and for a file whose object the repository has lost."""


def list_tree(repository: RepoMirror, commit: str, folder: str = ".") -> Iterator[TreeEntry]:
    for line in repository.run("ls-tree", "-r", "-l", "-z", commit, "--", folder).split(b"\0")[:-1]:
        facts, path = line.split(b"\t", 1)
        mode, _, object_id, size = facts.decode().split()
        yield TreeEntry(os.fsdecode(path), mode, object_id, int(size) if size.isdigit() else 0, size.isdigit())


@dataclass(frozen=True)
class Snapshot:
    """Reads the files of one project at one commit. Paths are relative to the project's folder."""

    repository: RepoMirror
    commit: str
    folder: str = "."

    @property
    def prefix(self) -> str:
        return "" if self.folder == "." else f"{self.folder}/"

    def inside(self, folder: str) -> "Snapshot":
        """Returns the snapshot of another folder of the repository, at the same commit."""
        return self if folder == self.folder else Snapshot(self.repository, self.commit, folder)

    @cached_property
    def files(self) -> dict[str, TreeEntry]:
        return {
            entry.path.removeprefix(self.prefix): entry
            for entry in list_tree(self.repository, self.commit, self.folder)
            if entry.path.startswith(self.prefix) and entry.is_present
        }

    @cached_property
    def committed_at(self) -> datetime:
        return datetime.fromtimestamp(int(self.repository.text("log", "-1", "--format=%ct", self.commit)), UTC)

    def holds(self, path: str) -> bool:
        """Says whether a path is a file or a folder of the project."""
        path = posixpath.normpath(path)
        return path in self.files or any(name.startswith(f"{path}/") for name in self.files)

    def text(self, path: str) -> str:
        """Returns a file's text, or an empty string if the file is absent or over the size limit."""
        entry = self.files.get(path)
        if entry is None or entry.size > MAX_TEXT_BYTES:
            return ""
        return self.repository.run("cat-file", "blob", entry.object_id).decode("utf-8-sig", errors="replace")

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        """Reads many files at once, leaving out those that are absent or too large to have been written by hand."""
        entries = {path: it for path in paths if (it := self.files.get(path)) and it.size <= MAX_CODE_BYTES}
        wanted = "".join(f"{entry.object_id}\n" for entry in entries.values()).encode()
        stream, texts = io.BytesIO(self.repository.run("cat-file", "--batch", stdin=wanted)), {}
        for path, entry in entries.items():
            stream.readline()
            texts[path] = stream.read(entry.size + 1).decode("utf-8-sig", errors="replace")
        return texts

    def files_matching(self, pattern: str) -> list[str]:
        """Returns the text files whose content matches an extended regular expression."""
        try:
            found = self.repository.run("grep", "-lzIE", "-e", pattern, self.commit, "--", self.folder)
        except GitCommandError as error:
            if error.status == 1:  # no match
                return []
            raise
        return [os.fsdecode(path).removeprefix(f"{self.commit}:{self.prefix}") for path in found.split(b"\0")[:-1]]

    def latest_tag(self) -> str | None:
        try:
            return self.repository.text("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", self.commit)
        except GitCommandError:
            return None
