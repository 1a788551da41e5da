"""Writes the log of one piece of work while it goes on, so that a user can follow it with `tail -f`."""

import codecs
import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from ownbench.tasks.runtime.redaction import HIDDEN, redact
from ownbench.warehouse.workspace import Workspace

MAX_BYTES = 10**7
KEPT_DAYS = 7
POLL_SECONDS = 0.5
RESTARTED = b"[ownbench dropped the earlier output, since the log reached its size limit]\n"
_MAX_HELD_CHARACTERS = 2**16
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_UNFINISHED_URL_OR_COLOUR = re.compile(r"(/|//[^\s/]*|\x1b\[?[0-9;?]*)\Z")

type Listener = Callable[[bytes], None]

stderr_listener: ContextVar[Listener | None] = ContextVar("stderr_listener", default=None)
"""Receives the standard error of each command that a sandbox runs, as it is written. Trials set none."""


class LiveLog:
    """A log file of bounded size, which replaces an earlier one of the same name when it is first written to."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.path = workspace.cache / "logs" / f"{quote(name, safe='', errors='replace')}.log"
        self._lock, self._size, self._ends_a_line = threading.Lock(), 0, True

    @property
    def is_empty(self) -> bool:
        return not self._size

    def write_line(self, text: str) -> None:
        """Appends one of ownbench's own messages, on a line of its own."""
        self.write(("" if self._ends_a_line else "\n") + redact(_CONTROL.sub("", text), {}) + "\n")

    def write(self, text: str) -> None:
        """Appends text. It ignores a disk's errors, since no result depends on the log."""
        data = text.encode(errors="replace")[-MAX_BYTES // 2 :]
        with self._lock, contextlib.suppress(OSError):
            if self.is_empty:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                _remove_old_logs(self.path.parent)
            if self._size + len(data) > MAX_BYTES:
                self._size, data = 0, RESTARTED + data
            with self.path.open("ab" if self._size else "wb") as file:
                self._size += file.write(data)
            self._ends_a_line = data.endswith(b"\n")


def _remove_old_logs(folder: Path) -> None:
    for path in folder.glob("*.log"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                path.unlink()


class OutputCopier:
    """Copies a command's output to a log, without secrets or control characters, wherever its chunks are split."""

    def __init__(self, log: LiveLog, secrets: Iterable[str]) -> None:
        self._log, self._placeholders = log, dict.fromkeys(secrets, HIDDEN)
        self._decoder, self._held = codecs.getincrementaldecoder("utf-8")("replace"), ""

    def add(self, chunk: bytes) -> None:
        """Writes a chunk. An unfinished line, such as a test runner's dots, waits only if it may end in a secret."""
        text = self._held + self._decoder.decode(chunk)
        line = text[text.rfind("\n") + 1 :]
        self._held = line if len(line) < _MAX_HELD_CHARACTERS and self._may_end_in_a_secret(line) else ""
        self._write(text.removesuffix(self._held))

    def close(self) -> None:
        held, self._held = self._held, ""
        self._write(held)

    def _may_end_in_a_secret(self, line: str) -> bool:
        starts = tuple(secret[:size] for secret in self._placeholders for size in range(1, len(secret)))
        plain = _CONTROL.sub("", line)
        return plain.endswith(starts) or any(map(_UNFINISHED_URL_OR_COLOUR.search, (line, plain)))

    def _write(self, text: str) -> None:
        if text:
            self._log.write(redact(_CONTROL.sub("", text), self._placeholders))


class FileFollower:
    """Passes on what another process adds to an open file, without moving the position that the two share."""

    def __init__(self, file: IO[Any], listener: Listener) -> None:
        self._file, self._listener, self._position = file, listener, 0

    def poll(self) -> None:
        end = os.fstat(self._file.fileno()).st_size
        while self._position < end and (chunk := os.pread(self._file.fileno(), 2**20, self._position)):
            self._position += len(chunk)
            self._listener(chunk)
