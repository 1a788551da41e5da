"""Caps how much a sandbox may write and how much of its output is kept, and notes the caps that were reached."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import IO

from ownbench.schemas.errors import UsageError

MB = 10**6
DISK_VARIABLE = "OWNBENCH_SANDBOX_DISK_MB"
DISK_MB = 10_000
MAX_OUTPUT_BYTES = 10 * MB
"""The most that is kept of one log file, or of a command's stdout or stderr."""
MAX_FOLDER_BYTES = 30 * MB
MAX_FOLDER_FILES = 2000
CAPPED_FOLDERS = ("/logs/agent", "/logs/verifier", "/logs/remote")
# These files are useless if cut, and other files must not crowd them out, so the folder's caps skip them.
KEPT_WHOLE = (
    *(f"/logs/verifier/{name}" for name in ("reward.txt", "reward.json", "results.json")),
    "/logs/remote/pushed.bundle",
)
MAX_WHOLE_BYTES = 100 * MB
CUT = b"[ownbench cut the middle of this output]\n"
LIMITS_FILE = "limits.txt"
_CHUNK_BYTES = 2**20


def disk_bytes(task_mb: int | None) -> int:
    """Returns how much a sandbox may write: the user's setting, or else the larger of the default and `task_mb`."""
    chosen = os.environ.get(DISK_VARIABLE)
    if chosen and not (chosen.isdecimal() and int(chosen)):
        raise UsageError(f"{DISK_VARIABLE} is {chosen!r}.", f"set it to a whole number of megabytes, such as {DISK_MB}")
    return MB * (int(chosen) if chosen else max(DISK_MB, task_mb or 0))


def output_was_cut(name: object) -> str:
    """Returns the sentence which says that the named output was shortened."""
    return f"{name} was over the limit of {MAX_OUTPUT_BYTES // MB} MB for output, so only its start and end were kept"


def note_limits(trial_folder: Path, sentences: Iterable[str]) -> None:
    """Appends a sentence to the attempt's limits.txt for each limit that was reached."""
    for sentence in sentences:
        with (trial_folder / LIMITS_FILE).open("a", encoding="utf-8", errors="replace") as file:
            print(" ".join(sentence.split()), file=file)


def limits_noted(trial_folder: Path) -> list[str]:
    """Returns the distinct sentences in the attempt's limits.txt."""
    path = trial_folder / LIMITS_FILE
    return list(dict.fromkeys(path.read_text(encoding="utf-8").splitlines())) if path.is_file() else []


class Excerpt:
    """Keeps a stream whole if it is within the cap on output, and otherwise its first and last lines."""

    def __init__(self) -> None:
        self._kept, self.is_cut = bytearray(), False

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > MAX_OUTPUT_BYTES:
            del self._kept[MAX_OUTPUT_BYTES // 2 : -MAX_OUTPUT_BYTES // 10]
            self.is_cut = True

    @classmethod
    def of(cls, file: IO[bytes]) -> "Excerpt":
        excerpt = cls()
        while chunk := file.read(_CHUNK_BYTES):
            excerpt.add(chunk)
        return excerpt

    def __bytes__(self) -> bytes:
        if not self.is_cut:
            return bytes(self._kept)
        # Keep whole lines, so that a log of JSON lines can still be read.
        start, end = self._kept[: MAX_OUTPUT_BYTES // 2], self._kept[-MAX_OUTPUT_BYTES // 10 :]
        return bytes(start[: start.rfind(b"\n") + 1 or None] + CUT + end[end.find(b"\n", 0, -1) + 1 :])

    def __str__(self) -> str:
        return bytes(self).decode(errors="replace")


class Download:
    """Writes the files that are copied out of one path in a sandbox. Only the log folders are capped."""

    def __init__(self, source: str, target: Path) -> None:
        self._source, self._target = PurePosixPath(source), target
        self._is_capped = str(self._source) in CAPPED_FOLDERS
        self._bytes_left, self._files_left = MAX_FOLDER_BYTES, MAX_FOLDER_FILES
        self.limits_reached: dict[str, None] = {}

    def store(self, inside: tuple[str, ...], size: int, content: IO[bytes]) -> None:
        """Writes one file, shortened or skipped if it is over a cap. `inside` holds the parts of its relative path."""
        name = self._source.joinpath(*inside)
        chunks: Iterable[bytes] = iter(lambda: content.read(_CHUNK_BYTES), b"")
        if self._is_capped and not (str(name) in KEPT_WHOLE and size <= MAX_WHOLE_BYTES):
            if not self._files_left or min(size, MAX_OUTPUT_BYTES) > self._bytes_left:
                limit = f"{MAX_FOLDER_BYTES // MB} MB or {MAX_FOLDER_FILES:,} files"
                self.limits_reached[f"{self._source} was over the limit of {limit}, so some files were not kept"] = None
                return
            if size > MAX_OUTPUT_BYTES:
                self.limits_reached[output_was_cut(name)] = None
                chunks = [bytes(Excerpt.of(content))]
            self._bytes_left -= min(size, MAX_OUTPUT_BYTES)
            self._files_left -= 1
        path = self._target.joinpath(*inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(chunks)
