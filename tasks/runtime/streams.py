"""Pieces of bytes, read as a file."""

import io
from collections.abc import Iterable
from typing import IO, Any


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._left = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


def stream_of(pieces: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Pieces(pieces))
