"""Tells tests from source, and both from everything else, by path alone."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable

# `testing/` counts only at the top: deeper down it is usually a library's own helpers for its users.
TEST_PATH = re.compile(
    r"(^|/)([Tt]ests?|__tests__|testdata|test_data|__snapshots__|(unit|integration|functional)_?tests?)/"
    r"|^testing/"
    r"|(^|/)(test_[^/]*|[^/]*_tests?|tests|conftest)\.py$"
)

_NOT_SOURCE = re.compile(
    r"""
    (^|/)\.
    | ^(docs?|examples?|benchmarks?)/
    | ^(requirements|changes|changelog(\.d)?|news|newsfragments)/(?!.*\.(py|html)$)
    | \.(md|rst|adoc|lock)$
    | ^[^/]*\.(txt|toml|ini|cfg|in|ya?ml|json)$
    | ^(setup\.py|noxfile\.py|Makefile|Dockerfile|justfile)$
    | ^(README|LICEN[CS]E|AUTHORS|CHANGE(S|LOG)|HISTORY|NEWS|CONTRIBUT(ING|ORS))$
    """,
    re.VERBOSE | re.IGNORECASE,
)

_LANGUAGE_OF_SUFFIX = {
    ".py": "Python", ".go": "Go", ".rs": "Rust", ".js": "JavaScript", ".ts": "TypeScript", ".java": "Java",
    ".kt": "Kotlin", ".rb": "Ruby", ".php": "PHP", ".cs": "C#", ".c": "C", ".cpp": "C++", ".swift": "Swift",
}  # fmt: skip


def main_language(paths: Iterable[str]) -> str | None:
    """The language that has the most files."""
    files = Counter(_LANGUAGE_OF_SUFFIX.get(posixpath.splitext(path)[1]) for path in paths)
    del files[None]
    return max(files, key=files.__getitem__, default=None)


def within(folder: str, path: str) -> str | None:
    """A repository's path as its project sees it, or None if it lies outside the project."""
    if folder == ".":
        return path
    return path.removeprefix(f"{folder}/") if path.startswith(f"{folder}/") else None


def is_test(path: str) -> bool:
    return TEST_PATH.search(path) is not None


def is_source(path: str) -> bool:
    """Whether a path inside a project can change its behaviour: code and data, not docs or packaging."""
    return not is_test(path) and _NOT_SOURCE.search(path) is None
