"""Presents a sequence of byte chunks as a readable file."""

import io
from collections.abc import Iterable
from typing import IO, Any


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._left = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


def stream_of(chunks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_ChunkReader(chunks))
