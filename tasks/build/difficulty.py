"""Rates a task easy, medium or hard by how many source files and lines its reference changes."""

from ownbench.schemas.changes import Change
from ownbench.schemas.records import Difficulty
from ownbench.tasks.repo.patches import file_patches
from ownbench.tasks.repo.paths import is_source_of


def difficulty_of(change: Change) -> Difficulty:
    folders = [project.path for project in change.projects]
    sources = {path for path in change.reference_paths if is_source_of(folders, path)}
    # Git lists files in one order everywhere; only a file that becomes a link has two patches.
    by_file = {file.first_line: file for file in file_patches(change.reference)}.values()
    lines = sum(
        len(file.lines(b"+")) + len(file.lines(b"-"))
        for path, file in zip(change.reference_paths, by_file, strict=True)
        if path in sources
    )
    if len(sources) == 1 and lines <= 20:
        return Difficulty.EASY
    return Difficulty.HARD if len(sources) > 3 or lines > 150 else Difficulty.MEDIUM
