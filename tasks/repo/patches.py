"""Splits git patches into files and hunks and joins them again, without changing a byte."""

import codecs
import re
from collections.abc import Callable, Container
from dataclasses import dataclass

_FILE_START = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_HUNK_START = re.compile(rb"^(?=@@ -)", re.MULTILINE)


@dataclass(frozen=True)
class FilePatch:
    """Holds the part of a patch that changes one file."""

    header: bytes
    """Everything before the first hunk. For a binary file or a change of mode, that is the whole patch."""
    hunks: tuple[bytes, ...]

    @property
    def first_line(self) -> bytes:
        return self.header.partition(b"\n")[0]

    @property
    def name(self) -> str:
        """Returns the file's path, even if the patch deletes the file. The patch must not rename it."""
        both = self.first_line.removeprefix(b"diff --git ")
        new = both[len(both) // 2 + 1 :]
        return (codecs.escape_decode(new[1:-1])[0] if new.startswith(b'"') else new)[2:].decode(errors="replace")

    @property
    def path(self) -> str | None:
        """Returns the file's path if the patch leaves a text file there, and None otherwise."""
        named = re.search(rb'^\+\+\+ (?:"b/(.*)"|b/(.*?))\t?$', self.header, re.MULTILINE)
        if named is None:
            return None
        return (named[2] or codecs.escape_decode(named[1])[0]).decode(errors="replace")

    def applied_to(self, content: bytes, *, without: bytes = b"") -> bytes:
        """Applies every hunk except `without` to a file, without checking that they fit. Each line gets a line end."""
        lines = content.removesuffix(b"\n").split(b"\n") if content else []
        for hunk in reversed([hunk for hunk in self.hunks if hunk != without]):
            body = hunk.split(b"\n")[1:]
            start = max(first_old_line(hunk) - 1, 0)
            old_length = sum(line.startswith((b" ", b"-")) for line in body)
            lines[start : start + old_length] = [line[1:] for line in body if line.startswith((b" ", b"+"))]
        return b"".join(line + b"\n" for line in lines)

    def lines(self, sign: bytes) -> list[bytes]:
        """Returns the added (`+`), removed (`-`) or unchanged (a space) lines."""
        return [line[1:] for hunk in self.hunks for line in hunk.split(b"\n") if line.startswith(sign)]


def first_old_line(hunk: bytes) -> int:
    return int(re.split(rb"[ ,]", hunk.removeprefix(b"@@ -"), maxsplit=1)[0])


def file_patches(patch: bytes) -> list[FilePatch]:
    pieces = (_HUNK_START.split(section) for section in _FILE_START.split(patch) if section)
    return [FilePatch(header, tuple(hunks)) for header, *hunks in pieces]


def select_hunks(patch: bytes, keep: Callable[[], bool]) -> bytes:
    """Returns a patch of the hunks for which `keep` returns true. It is called once for each hunk, in order."""
    files = file_patches(patch)
    kept: list[bytes] = []
    for position, file in enumerate(files):
        if position and file.first_line == files[position - 1].first_line:
            # A file that becomes a link is a removal and an addition, which are kept or dropped together.
            if kept and kept[-1].startswith(files[position - 1].header):
                kept.append(file.header + b"".join(file.hunks))
        elif hunks := [hunk for hunk in file.hunks or (b"",) if keep()]:
            kept.append(file.header + b"".join(hunks))
    return b"".join(kept)


def partition(patch: bytes, names: Container[str]) -> tuple[bytes, bytes]:
    """Splits a patch into the part that changes the named files and the part that changes all other files."""
    files = [(file.name in names, file.header + b"".join(file.hunks)) for file in file_patches(patch)]
    return b"".join(text for named, text in files if named), b"".join(text for named, text in files if not named)


def without_hunks(patch: bytes, left_out: Container[tuple[FilePatch, bytes]]) -> bytes:
    kept = ((file, [hunk for hunk in file.hunks if (file, hunk) not in left_out]) for file in file_patches(patch))
    return b"".join(file.header + b"".join(hunks) for file, hunks in kept if hunks or not file.hunks)


def new_blob_ids(patch: bytes) -> set[str]:
    """Returns the git object ids that the changed files have once the patch is applied."""
    found = (re.search(rb"^index \w+\.\.(\w+)", file.header, re.MULTILINE) for file in file_patches(patch))
    return {match[1].decode() for match in found if match and match[1].strip(b"0")}
