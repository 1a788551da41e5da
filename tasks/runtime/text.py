"""Turns files and file names into text that can be stored and printed."""

from pathlib import Path


def without_surrogates(text: str) -> str:
    """Replaces the characters that stand for bytes which were not UTF-8, since such text cannot be stored."""
    return text.encode(errors="replace").decode()


def read_text(path: Path) -> str:
    """Reads a text file, or returns an empty string if there is none."""
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""
