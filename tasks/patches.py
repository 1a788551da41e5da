"""Takes git's patches apart and puts them together again, without rewriting a byte."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_FILE_START = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_HUNK_START = re.compile(rb"^(?=@@ -)", re.MULTILINE)


@dataclass(frozen=True)
class FilePatch:
    header: bytes
    """Everything before the first hunk: all there is of a binary file or a change of mode."""
    hunks: tuple[bytes, ...]

    @property
    def first_line(self) -> bytes:
        return self.header.partition(b"\n")[0]

    def lines(self, sign: bytes) -> list[bytes]:
        """The added (`+`) or removed (`-`) lines."""
        return [line[1:] for hunk in self.hunks for line in hunk.split(b"\n") if line.startswith(sign)]


def file_patches(patch: bytes) -> list[FilePatch]:
    pieces = (_HUNK_START.split(section) for section in _FILE_START.split(patch) if section)
    return [FilePatch(header, tuple(hunks)) for header, *hunks in pieces]


def select_hunks(patch: bytes, keep: Callable[[], bool]) -> bytes:
    """A patch of the hunks for which `keep` says yes, asked once for each in order."""
    files = file_patches(patch)
    kept: list[bytes] = []
    for position, file in enumerate(files):
        if position and file.first_line == files[position - 1].first_line:
            # A file that becomes a link is a removal and an addition, which stand or fall together.
            if kept and kept[-1].startswith(files[position - 1].header):
                kept.append(file.header + b"".join(file.hunks))
        elif hunks := [hunk for hunk in file.hunks or (b"",) if keep()]:
            kept.append(file.header + b"".join(hunks))
    return b"".join(kept)


def new_blob_ids(patch: bytes) -> set[str]:
    """Git's ids of the files as the patch leaves them."""
    found = (re.search(rb"^index \w+\.\.(\w+)", file.header, re.MULTILINE) for file in file_patches(patch))
    return {match[1].decode() for match in found if match and match[1].strip(b"0")}
