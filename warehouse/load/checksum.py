"""Puts a checksum in each database file's name, so that damage is found before any query reads the file."""

import zlib
from pathlib import Path


def name_after_checksum(generation: Path) -> Path:
    return generation.rename(generation.with_stem(f"{generation.stem}-{_checksum(generation)}"))


def is_intact(generation: Path) -> bool:
    try:
        return generation.stem.endswith(f"-{_checksum(generation)}")
    except OSError:
        return False


def _checksum(path: Path) -> str:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"
