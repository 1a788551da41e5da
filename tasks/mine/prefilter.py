"""Quickly rejects work that clearly changes no tests or no source, without starting a git process for it."""

import re
from collections.abc import Sequence

from ownbench.schemas.changes import Rejection
from ownbench.tasks.mine.rust_changes import changes_tests_and_code
from ownbench.tasks.mine.split import MAX_CHANGED_FILES, NEITHER, NO_TESTS, ONLY_TESTS, DiffEntry
from ownbench.tasks.mine.tree_tracker import TreeTracker
from ownbench.tasks.repo.paths import holds_tests, is_source_of, owner_of, pattern_of_tests

# Any other file that is named like a test, and holds none, may be part of the product.
_SURELY_A_TEST = re.compile(r"^tests?/|(^|/)(__tests__|testdata)/|(^|/)tests?/(.*/)?test_[^/]*$|_test\.go$")


def quick_rejection(tree: TreeTracker, files: Sequence[DiffEntry], *, needs_tests: bool) -> Rejection | None:
    """Returns why the work at the tree's commit is clearly no candidate, or None if it must be split to find out."""
    detection = tree.detection()
    folders, pattern = [project.path for project in detection.projects], pattern_of_tests(detection.projects)
    has_tests = has_source = False
    for file in files:
        if re.search(pattern, file.path):
            # A task needs two files, so a one-file change is rejected whichever kind that file is.
            is_alone = needs_tests and len(files) == 1
            if not (is_alone or _SURELY_A_TEST.search(file.path) or holds_tests(tree.text(file.path))):
                return None
            has_tests = True
        elif is_source_of(folders, file.path):
            is_rust = file.path.endswith(".rs") and file.mode.startswith("100") and len(files) <= MAX_CHANGED_FILES
            in_crate = is_rust and owner_of(file.path, folders) in detection.rust_folders
            tests, source = changes_tests_and_code(tree, file) if in_crate else (False, True)
            has_tests, has_source = has_tests or tests, has_source or source
        if has_source and (has_tests or not needs_tests):
            return None
    return NO_TESTS if has_source else ONLY_TESTS if has_tests else NEITHER
