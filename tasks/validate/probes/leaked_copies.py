"""Finds installed or vendored copies of the project in the agent's sandbox that already contain the fix."""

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
MIN_SHARE_OF_ADDED_LINES = 0.75


@dataclass(frozen=True)
class PatchLines:
    """The distinctive lines of one file's patch, which show whether another file already has that patch."""

    added: frozenset[str]
    removed: frozenset[str]
    around: frozenset[str]

    @classmethod
    def of(cls, file: FilePatch) -> "PatchLines":
        added, removed, around = (_distinctive(file.lines(sign)) for sign in (b"+", b"-", b" "))
        return cls(added - removed - around, removed - added - around, around)

    def is_applied_in(self, lines: Set[str]) -> bool:
        return (
            len(lines & (self.added | self.around)) >= MIN_LINES
            and len(lines & self.added) >= MIN_SHARE_OF_ADDED_LINES * len(self.added)
            and len(lines & self.around) >= len(self.around) / 2
            and len(lines & self.removed) <= len(self.removed) / 2
        )


def lines_to_search_for(reference: bytes) -> list[str]:
    """Returns the reference's distinctive lines, which inventory.sh looks for in the sandbox's files."""
    return sorted({line for _, patch in _patch_lines(reference) for line in patch.added | patch.removed | patch.around})


def no_copy_has_the_fix(inventory: str, reference: bytes) -> ProbeResult:
    """Checks that no file in the sandbox has the name of a changed file and most of the reference's lines."""
    held = defaultdict(set)
    for fact in inventory.split("\n"):
        if fact.startswith("line "):
            path, _, line = fact.removeprefix("line ").partition("\t")
            held[path].add(line)
    copies = {
        other
        for path, patch in _patch_lines(reference)
        # If the base file matches too, a match elsewhere proves nothing.
        if not patch.is_applied_in(held.get(f"/repo/{path}", set()))
        for other, lines in held.items()
        if posixpath.basename(other) == posixpath.basename(path) and patch.is_applied_in(lines)
    }
    if copies:
        detail = f"The agent can read the fix in {some(sorted(copies))}. Remove it in the set-up, or reject the task."
        return ProbeResult(probe=PROBE, passed=False, detail=detail)
    return ProbeResult(probe=PROBE, passed=True, detail="No other copy of a changed file contains the fix.")


def _patch_lines(reference: bytes) -> Iterator[tuple[str, PatchLines]]:
    for file in file_patches(reference):
        if (path := file.path) and is_source(path):
            yield path, PatchLines.of(file)


def _distinctive(lines: list[bytes]) -> frozenset[str]:
    stripped = (line.decode(errors="replace").strip() for line in lines)
    return frozenset(line for line in stripped if len(line) >= MIN_CHARACTERS and line.isprintable())
