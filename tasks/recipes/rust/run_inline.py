"""Extracts the inline tests from Rust source files, and replaces them with other tests.

Mining uses this to hide a change's inline tests. It is also copied into tasks, where no parser is installed, so it
finds items by their tokens and uses only the standard library. There it replaces the tests that the agent left in each
source file with the hidden tests, or else with those of the base commit.

OWNBENCH_CHANGED_FILES may name a NUL-separated list of files that are source, even if they are named like tests.

Usage: run_inline.py PLAN
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Callable

if __name__ == "__main__":
    __path__ = [str(Path(__file__).parent)]  # `python -I` would not find the files beside this one

from .run_rust_source import Token, is_test_item, item_tokens, outline, tokens_of

HIDING_FOLDER = "__inline__"
_REST_OF_LINE = re.compile(r"[ \t\r]*(//[^\n]*)?\n")


@dataclass
class Item:
    """A Rust item with the comments and blank lines before it. Only a `mod` or an `impl` has inner items."""

    name: str
    is_test: bool
    opening: str
    inner: list[Item] = field(default_factory=list)
    closing: str = ""


def _items(text: str, tokens: list[Token], start: int) -> tuple[list[Item], int]:
    """Parses the items from offset `start` on, and returns them with the offset at which the last one ends."""
    items = []
    for attributes, run in item_tokens(tokens):
        last, name = run[-1], " ".join(token.flat() for token in run if token.text not in ("{", ";"))
        end = _end_of_line(text, last.end)
        is_test = is_test_item(name, attributes)
        if not is_test and last.text == "{" and re.match(r"(unsafe )?(mod|impl) ", name):
            body = _end_of_line(text, last.start + 1)
            inner, inner_end = _items(text, last.inside, body)
            conditions = "".join(f"#[{attribute}] " for attribute in attributes if attribute.startswith("cfg("))
            heading = conditions + " ".join(text[run[0].start : last.start].split())
            items.append(Item(heading, False, text[start:body], inner, text[inner_end:end]))
        else:
            items.append(Item(name, is_test, text[start:end]))
        start = end
    return items, start


def _end_of_line(text: str, position: int) -> int:
    """Moves a position past the end of its line, if at most a comment follows it on that line."""
    rest = _REST_OF_LINE.match(text, position)
    return rest.end() if rest else position


def _parse(text: str) -> Item:
    items, end = _items(text, tokens_of(text), 0)
    return Item("", False, "", items, text[end:])


def _tests_in(scope: Item) -> str:
    parts = []
    for item in scope.inner:
        if item.is_test:
            parts.append(item.opening if item.opening.endswith("\n") else f"{item.opening}\n")
        elif inner := _tests_in(item):
            parts.append(f"{item.name} {{\n{inner}}}\n")
    return "".join(parts)


def _merged(scope: Item, tests: list[Item]) -> str:
    """Returns a scope's text with its tests replaced. A test takes its namesake's place, so that few lines change."""
    tests, parts = [item for item in tests if item.is_test or _tests_in(item)], []
    for item in scope.inner:
        alike = [test for test in tests if (test.name, test.is_test) == (item.name, item.is_test)]
        if item.is_test:
            parts += [tests.pop(tests.index(test)).opening for test in alike[:1]]
        else:
            tests = [test for test in tests if test not in alike]
            parts.append(_merged(item, [inner for test in alike for inner in test.inner]))
    # A macro is known only below its definition, and nothing may come before a module's own attributes.
    top = next((place for place, part in enumerate(parts) if not _is_preamble(part)), len(parts))
    for test in tests:
        text = test.opening if test.is_test else f"#[cfg(test)]\n{test.name} {{\n{_tests_in(test)}}}\n"
        is_macro = test.name.startswith("macro_rules") or re.search(r"(?m)^(#\[.*)?#\[macro_use", text)
        parts.insert(top if is_macro else len(parts), text)
        top += bool(is_macro)
    return scope.opening + "".join(parts) + scope.closing


def _is_preamble(text: str) -> bool:
    return [token.text for token in tokens_of(text)] in (["//!"], ["#", "!", "["])


def tests_of(source: str) -> str:
    """Returns a file's tests and test-only items, inside the modules and `impl` blocks that hold them."""
    return _tests_in(_parse(source))


def with_imports(tests: str, source: str) -> str:
    """Prepends to the tests the source's `use` lines that they may need, since a solution may lack those lines."""
    words = {"*", *re.findall(r"\w+", tests)} if tests else set()
    uses = (it for it in outline(source) if it.is_private_import and not it.modules)
    return "".join(f"{leaf.line()}\n" for use in uses for leaf in use.leaves() if leaf.name in words) + tests


def with_tests_of(source: str, other: str) -> str:
    """Returns `source` with its inline tests replaced by those in `other`."""
    return _merged(_parse(source), _parse(other).inner)


def is_test_module(path: str, read: Callable[[str], str]) -> bool:
    """Returns whether a whole file is compiled only for tests, by its own attribute or by a parent module's."""
    if re.search(r"(?m)^#!\[cfg\(test\)\]", read(path)):
        return True
    parent = parent_of(path, read)
    if parent is None:
        return False
    declared = _declarations(path, read(parent))
    return bool(declared) and (all(declared) or is_test_module(parent, read))


def module_of(path: str) -> PurePosixPath:
    """Returns the folder that holds a file's submodules."""
    file = PurePosixPath(path)
    return file.parent if file.name == "mod.rs" else file.with_suffix("")


def parent_of(path: str, read: Callable[[str], str]) -> str | None:
    """Returns the file that declares this one with a `mod` line."""
    module = module_of(path)
    parents = [str(module.parent / name) for name in ("mod.rs", "lib.rs", "main.rs")] + [f"{module.parent}.rs"]
    line = rf"\bmod {re.escape(module.name)};"
    return next((parent for parent in parents if parent != path and re.search(line, read(parent))), None)


def _declarations(path: str, parent_source: str) -> list[bool]:
    """Returns, for each `mod` item in the parent that names the file, whether that item is only for tests."""
    return [item.is_test for item in _parse(parent_source).inner if item.name == f"mod {module_of(path).name}"]


def hiding_place(path: str) -> str:
    """Returns the path at which a source file's hidden tests are stored. Cargo does not look there."""
    file = PurePosixPath(path)
    return str(file.parent / HIDING_FOLDER / f"{file.stem}_tests.rs")


def decoded(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], capture_output=True).stdout


def current(path: str) -> str:
    return decoded(Path(path).read_bytes()) if Path(path).is_file() else ""


def at_base(path: str) -> str:
    return decoded(git("show", f"HEAD:./{path}"))


def wanted(path: str) -> str:
    """Returns a file's hidden tests, or else its source at the base commit. `a.rs` and `a/mod.rs` count as one."""
    twin = path[: -len("/mod.rs")] + ".rs" if path.endswith("/mod.rs") else path[: -len(".rs")] + "/mod.rs"
    names = [path] if Path(twin).exists() else [path, twin]
    hidden = [place for place in map(hiding_place, names) if Path(place).is_file()]
    return "".join(map(current, hidden)) if hidden else "".join(map(at_base, names))


def changed_files() -> list[str]:
    """Returns the Rust files that differ from the base commit or that have hidden tests."""
    listing = git("diff", "-z", "--name-only", "--no-renames", "--relative", "HEAD", "--", "*.rs")
    listing += git("ls-files", "-z", "--others", "*.rs")
    paths = map(os.fsdecode, listing.split(b"\0")[:-1])
    return sorted({re.sub(rf"{HIDING_FOLDER}/([^/]*)_tests\.rs$", r"\1.rs", path) for path in paths})


def _placed(path: str) -> str | None:
    """Returns the text that a file should have for grading, or None if the file should not be written."""
    exists = Path(path).is_file()
    if not is_test_module(path, wanted):
        return with_tests_of(current(path), wanted(path)) if exists else None
    parent = parent_of(path, wanted)
    if parent and all(_declarations(path, wanted(parent))) and not all(_declarations(path, current(parent))):
        # The solution has a module of this name, so run_repairs.py renames the tests' module.
        return with_tests_of(current(path), "") if exists else None
    # A file that the solution has moved between `a.rs` and `a/mod.rs` must not be in both places.
    is_moved = not exists and any(map(current, (f"{module_of(path)}.rs", f"{module_of(path)}/mod.rs")))
    return None if is_moved else wanted(path)


def main(plan: str) -> None:
    test_path = json.loads(Path(plan).read_bytes())["test_path_pattern"]
    prefix = os.fsdecode(git("rev-parse", "--show-prefix").rstrip(b"\n"))
    listing = os.environ.get("OWNBENCH_CHANGED_FILES")
    product = set(os.fsdecode(Path(listing).read_bytes()).split("\0")) if listing else set()
    for path in changed_files():
        if prefix + path in product or Path(hiding_place(path)).is_file() or not re.search(test_path, prefix + path):
            text = _placed(path)
            if text is not None and (text != current(path) or not Path(path).exists()):
                write(path, text)


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(encoded(text))


if __name__ == "__main__":
    main(*sys.argv[1:])
