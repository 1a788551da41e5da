"""Tells whether a Rust file's change is to its inline tests or its code, while parsing as little of it as possible."""

import re
from collections import defaultdict
from functools import lru_cache

from ownbench.tasks.mine.split import DiffEntry
from ownbench.tasks.mine.tree_tracker import TreeTracker
from ownbench.tasks.recipes.rust import run_inline as inline

_ONLY_FOR_TESTS = "#![cfg(test)]"
_MAY_START_A_TEST = re.compile(r"#\s*\[[^\]]*?(test|quickcheck)|mod\s+tests?\b")
_MODULE = re.compile(r"(?:#\[[^\]]*\]\s*)*(?:pub(?:\([^)]*\))?\s+)?mod (\w+);")
_COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'""", re.VERBOSE | re.DOTALL
)


def changes_tests_and_code(tree: TreeTracker, file: DiffEntry) -> tuple[bool, bool]:
    """Returns whether a Rust file's inline tests change, and whether the code around them changes."""
    if _is_test_module(tree, file.path):
        return True, False
    old, new = tree.text(file.path, file.old_id), tree.text(file.path)
    (old_code, old_rest), (new_code, new_rest) = _cut_before_tests(old), _cut_before_tests(new)
    if not new or old_rest == new_rest or _tests_of(old_rest) == _tests_of(new_rest):
        return False, True
    return True, (old_code + _code_of(old_rest)).split() != (new_code + _code_of(new_rest)).split()


def _is_test_module(tree: TreeTracker, path: str) -> bool:
    """Tells whether a file is compiled only for tests, checking short excerpts first to avoid a full parse."""
    names = path.removesuffix(".rs").split("/")

    def excerpt(other: str) -> str:
        text = tree.text(other)
        if _ONLY_FOR_TESTS in text:
            return _ONLY_FOR_TESTS
        return "".join(_declarations(text).get(name, "") for name in names) if text and other != path else ""

    return inline.is_test_module(path, excerpt) and inline.is_test_module(path, tree.text)


@lru_cache(maxsize=256)
def _declarations(source: str) -> dict[str, str]:
    """Returns each `mod name;` declaration with its attributes, by module name."""
    found: dict[str, str] = defaultdict(str)
    for declaration in _MODULE.finditer(_COMMENT_OR_LITERAL.sub("", source)):
        found[declaration[1]] += f"{declaration[0]}\n"
    return found


def _cut_before_tests(source: str) -> tuple[str, str]:
    """Splits Rust source into the leading whole items that hold no test, and everything after them."""
    if not (first := _MAY_START_A_TEST.search(source)):
        return source, ""
    last_end = max(source.rfind(end, 0, first.start()) for end in ("}\n", ";\n", "}\r\n", ";\r\n"))
    cut = source.index("\n", last_end) + 1 if last_end >= 0 else 0
    code = _COMMENT_OR_LITERAL.sub("", source[:cut])
    is_inside = any(code.count(left) != code.count(right) for left, right in ("{}", "()", "[]"))
    if is_inside or not code.rstrip().endswith(("}", ";")) or any(mark in code for mark in ('"', "r#", "/*", "*/")):
        return "", source
    return source[:cut], source[cut:]


_tests_of = lru_cache(maxsize=256)(inline.tests_of)


@lru_cache(maxsize=256)
def _code_of(source: str) -> str:
    return inline.with_tests_of(source, "")
