"""Takes the tests out of Rust source files, and puts others in.

Mining uses it to hide a change's inline tests. It is also copied into tasks, where no parser is installed, so it
finds items by their tokens and uses the standard library alone. There it gives each source file the hidden tests,
or else those of the base commit, in place of what the agent left.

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
from typing import Callable, Iterator

HIDING_FOLDER = "__inline__"
_TOKEN = re.compile(
    r"""//[^\n]* | /\* | [bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])' | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_REST_OF_LINE = re.compile(r"[ \t\r]*(//[^\n]*)?\n")
_MARKS_A_TEST = re.compile(
    r"cfg\((test|all\(([^()]*(\([^()]*(\([^()]*\)[^()]*)*\)[^()]*)*,)?test(,.*)?\))\)"
    r"|(\w+::)*(test|rstest|test_case|quickcheck|wasm_bindgen_test)(\(.*\))?"
)
_ENDS_AT_SEMICOLON = re.compile(r"(use|static|type|const(?! (\w+ )*fn\b))\b")


@dataclass
class Token:
    """A word or a sign, or a pair of brackets with what is between them."""

    text: str
    start: int
    end: int
    inside: list[Token] = field(default_factory=list)

    def flat(self) -> str:
        return self.text + "".join(token.flat() for token in self.inside) + {"(": ")", "[": "]"}.get(self.text, "")


@dataclass
class Item:
    """An item with the comments and blank lines before it. Only a `mod` or an `impl` has inner items."""

    name: str
    is_test: bool
    opening: str
    inner: list[Item] = field(default_factory=list)
    closing: str = ""


def _tokens(text: str) -> list[Token]:
    """Without comments, but for those that document the file or module around them."""
    stack, position = [Token("", 0, len(text))], 0
    while match := _TOKEN.search(text, position):
        word, position = match.group(), match.end()
        depth = int(word == "/*")
        while depth and (edge := _COMMENT_EDGE.search(text, position)):
            depth, position = depth + (1 if edge.group() == "/*" else -1), edge.end()
        if word in (")", "]", "}") and len(stack) > 1:
            stack.pop().end = position
        elif text.startswith(("//!", "/*!"), match.start()):
            stack[-1].inside.append(Token("//!", match.start(), position))
        elif not word.startswith(("//", "/*")):
            stack[-1].inside.append(Token(word, match.start(), position))
            if word in ("(", "[", "{"):
                stack.append(stack[-1].inside[-1])
    return stack[0].inside


def _runs(tokens: list[Token]) -> Iterator[tuple[list[str], list[Token]]]:
    """Each item's attributes, and its other tokens less its visibility."""
    attributes: list[str] = []
    run: list[Token] = []
    for token, following in zip(tokens, [*(token.text for token in tokens[1:]), ""]):
        run.append(token)
        start = [part.text for part in run[:5]]
        if start == ["#", "["]:
            attributes, run = [*attributes, token.flat()[1:-1]], []
        elif start == ["pub", "("] or (start == ["pub"] and following != "("):
            run = []
        elif (
            token.text in (";", "//!")
            or start == ["#", "!", "["]
            or (token.text == "{" and following not in (">", ",") and not _ENDS_AT_SEMICOLON.match(" ".join(start)))
        ):
            yield attributes, run
            attributes, run = [], []


def _items(text: str, tokens: list[Token], start: int) -> tuple[list[Item], int]:
    """The items from `start` on, and where the last one ends."""
    items = []
    for attributes, run in _runs(tokens):
        last, name = run[-1], " ".join(token.flat() for token in run if token.text not in ("{", ";"))
        end = _end_of_line(text, last.end)
        is_test = name in ("mod test", "mod tests") or any(map(_MARKS_A_TEST.fullmatch, attributes))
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
    """Past the line's end, if nothing but a comment comes before that."""
    rest = _REST_OF_LINE.match(text, position)
    return rest.end() if rest else position


def _parse(text: str) -> Item:
    items, end = _items(text, _tokens(text), 0)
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
    """A test takes the place of the one with its name, so that as few lines change as can be."""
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
    return [token.text for token in _tokens(text)] in (["//!"], ["#", "!", "["])


def tests_of(source: str) -> str:
    """Its tests and what only they use, inside the modules and `impl` blocks that hold them."""
    return _tests_in(_parse(source))


def with_tests_of(source: str, other: str) -> str:
    return _merged(_parse(source), _parse(other).inner)


def is_test_module(path: str, read: Callable[[str], str]) -> bool:
    """Whether a whole file is compiled only for tests, as it says itself or as the modules above it do."""
    if re.search(r"(?m)^#!\[cfg\(test\)\]", read(path)):
        return True
    file = PurePosixPath(path)
    module = file.parent if file.name == "mod.rs" else file.with_suffix("")
    parents = [str(module.parent / name) for name in ("mod.rs", "lib.rs", "main.rs")] + [f"{module.parent}.rs"]
    for parent in parents:
        if parent != path and re.search(rf"\bmod {re.escape(module.name)};", text := read(parent)):
            declared = [item.is_test for item in _parse(text).inner if item.name == f"mod {module.name}"]
            return bool(declared) and (all(declared) or is_test_module(parent, read))
    return False


def hiding_place(path: str) -> str:
    """Where the hidden tests keep a source file's tests. Cargo does not look there."""
    file = PurePosixPath(path)
    return str(file.parent / HIDING_FOLDER / f"{file.stem}_tests.rs")


def decoded(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], capture_output=True).stdout


def _wanted(path: str) -> str:
    """The source whose tests count for a file. `a.rs` and `a/mod.rs` are the same module."""
    twin = path[: -len("/mod.rs")] + ".rs" if path.endswith("/mod.rs") else path[: -len(".rs")] + "/mod.rs"
    names = [path] if Path(twin).exists() else [path, twin]
    hidden = [place for place in map(Path, map(hiding_place, names)) if place.is_file()]
    return decoded(hidden[0].read_bytes() if hidden else b"".join(_git("show", f"HEAD:./{name}") for name in names))


def main(plan: str) -> None:
    test_path, prefix = json.loads(Path(plan).read_bytes())["test_path_pattern"], _git("rev-parse", "--show-prefix")
    paths = set()
    for path in map(os.fsdecode, _git("ls-files", "-z", "--modified", "--others", "*.rs").split(b"\0")[:-1]):
        paths.add(re.sub(rf"{HIDING_FOLDER}/([^/]*)_tests\.rs$", r"\1.rs", path))
    for path in sorted(path for path in paths if not re.search(test_path, os.fsdecode(prefix.strip()) + path)):
        file = Path(path)
        source = decoded(file.read_bytes()) if file.is_file() else None
        if is_test_module(path, _wanted) and (source is not None or Path(hiding_place(path)).is_file()):
            text: str | None = _wanted(path)
        else:
            text = None if source is None else with_tests_of(source, _wanted(path))
        if text is not None and text != source:
            file.write_bytes(encoded(text))


if __name__ == "__main__":
    main(*sys.argv[1:])
