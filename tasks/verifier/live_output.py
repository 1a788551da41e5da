"""Copies the tests' output to standard error while they run, if the caller asks. A trial never does."""

from __future__ import annotations

import contextlib
import os
from functools import lru_cache
from typing import IO, Callable, Iterator

VARIABLE = "OWNBENCH_LIVE_OUTPUT"
START = "== the output follows as it is written\n"
"""Everything after this line on standard error is a copy, whose end is also printed to standard output."""
MAX_BYTES_AT_A_TIME = 64_000


@contextlib.contextmanager
def following(title: str, output: IO[bytes], is_shown: bool = True) -> Iterator[Callable[[], None]]:
    """Yields a function that copies what has been added to a file. The rest is copied when the block ends."""
    if not (is_shown and os.environ.get(VARIABLE)):
        yield lambda: None
        return
    position = 0

    def copy() -> None:
        nonlocal position
        end = os.fstat(output.fileno()).st_size
        if end - position > MAX_BYTES_AT_A_TIME:
            position = end - MAX_BYTES_AT_A_TIME
            _write(b"\n== some output is left out, since it comes too fast\n")
        # pread leaves alone the position at which the tests write.
        chunk = os.pread(output.fileno(), max(end - position, 0), position)
        position += len(chunk)
        _write(chunk)

    _write(f"== {title}\n".encode(errors="replace"))
    yield copy
    copy()


def _write(data: bytes) -> None:
    with contextlib.suppress(OSError):  # no verdict may depend on whoever reads this
        _stream().write(data)
        _stream().flush()


@lru_cache(maxsize=None)
def _stream() -> IO[bytes]:
    """Takes over standard error. The grader's own errors go to standard output from then on."""
    stream = os.fdopen(os.dup(2), "wb")
    os.dup2(1, 2)
    stream.write(START.encode())
    return stream
