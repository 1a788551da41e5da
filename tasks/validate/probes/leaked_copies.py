"""Finds other copies of the project, installed or vendored, that have the fix among later changes."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass

from ownbench.schemas.records import ProbeResult
from ownbench.tasks.repo.patches import FilePatch, file_patches
from ownbench.tasks.repo.paths import is_source
from ownbench.warehouse.analysis.format import some

PROBE = "no_copy_has_the_fix"
MIN_CHARACTERS = 8
MIN_LINES = 2
MOST = 0.75


@dataclass(frozen=True)
class Signs:
    """The lines by which a file shows that it has had a patch."""

    added: frozenset[str]
    removed: frozenset[str]
    around: frozenset[str]

    @classmethod
    def of(cls, file: FilePatch) -> "Signs":
        added, removed, around = (_telling(file.lines(sign)) for sign in (b"+", b"-", b" "))
        return cls(added - removed - around, removed - added - around, around)

    def shown_by(self, lines: Set[str]) -> bool:
        return (
            len(lines & (self.added | self.around)) >= MIN_LINES
            and len(lines & self.added) >= MOST * len(self.added)
            and len(lines & self.around) >= len(self.around) / 2
            and len(lines & self.removed) <= len(self.removed) / 2
        )


def telling_lines(reference: bytes) -> list[str]:
    """What the inventory is to look for."""
    return sorted({line for _, signs in _signs(reference) for line in signs.added | signs.removed | signs.around})


def no_copy_has_the_fix(inventory: str, reference: bytes) -> ProbeResult:
    held = defaultdict(set)
    for fact in inventory.split("\n"):
        if fact.startswith("line "):
            path, _, line = fact.removeprefix("line ").partition("\t")
            held[path].add(line)
    copies = {
        other
        for path, signs in _signs(reference)
        # Lines that the base has too tell nothing.
        if not signs.shown_by(held.get(f"/repo/{path}", set()))
        for other, lines in held.items()
        if posixpath.basename(other) == posixpath.basename(path) and signs.shown_by(lines)
    }
    if copies:
        detail = f"The agent can read the fix in {some(sorted(copies))}. Keep that copy out of the set-up, or reject the task."
        return ProbeResult(probe=PROBE, passed=False, detail=detail)
    return ProbeResult(probe=PROBE, passed=True, detail="No other file of the same name has the reference's lines.")


def _signs(reference: bytes) -> Iterator[tuple[str, Signs]]:
    for file in file_patches(reference):
        if (path := file.path) and is_source(path):
            yield path, Signs.of(file)


def _telling(lines: list[bytes]) -> frozenset[str]:
    stripped = (line.decode(errors="replace").strip() for line in lines)
    return frozenset(line for line in stripped if len(line) >= MIN_CHARACTERS and line.isprintable())
