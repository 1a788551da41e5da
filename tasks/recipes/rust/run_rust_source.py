"""Parses a Rust file's items from its tokens. It is copied into tasks, so it uses only the standard library."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Iterator, NamedTuple

_TOKEN = re.compile(
    r"""//[^\n]* | /\* | [bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])' | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_MARKS_A_TEST = re.compile(
    r"cfg\((test|all\(([^()]*(\([^()]*(\([^()]*\)[^()]*)*\)[^()]*)*,)?test(,.*)?\))\)"
    r"|(\w+::)*(test|rstest|test_case|quickcheck|wasm_bindgen_test)(\(.*\))?"
)
_ENDS_AT_SEMICOLON = re.compile(r"(use|static|type|const(?! (\w+ )*fn\b))\b")
_KIND = re.compile(r"(?:(?:const|async|unsafe|extern|\"\S*) )*(fn|trait|impl|mod|crate)\b|\w+")
_VISIBILITY = re.compile(r"\bpub(\s*\([^()]*\))?\s*\Z")


@dataclass
class Token:
    """A word, a punctuation mark, or a pair of brackets with the tokens between them."""

    text: str
    start: int
    end: int
    inside: list[Token] = field(default_factory=list)

    def flat(self) -> str:
        return self.text + "".join(token.flat() for token in self.inside) + {"(": ")", "[": "]"}.get(self.text, "")


class Leaf(NamedTuple):
    """One name that a `use` line imports."""

    path: tuple[str, ...]
    alias: str
    last: Token

    @property
    def name(self) -> str:
        return self.alias or self.path[-1]

    def line(self) -> str:
        return f"use {'::'.join(self.path)}{' as ' + self.alias if self.alias else ''};"


@dataclass(eq=False)
class Declaration:
    """A Rust item and its position: `start` is before its attributes, and `head` is before its visibility."""

    kind: str
    name: Token
    tokens: list[Token]
    attributes: list[str]
    start: int
    head: int
    visibility: str
    is_test: bool
    modules: tuple[str, ...]
    """The names of the inline modules that contain the item."""
    owner: Declaration | None
    """The `impl` or `trait` that contains the item."""

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    @property
    def is_private_import(self) -> bool:
        return self.kind == "use" and not self.is_test and self.visibility != "pub"

    def leaves(self) -> list[Leaf]:
        return list(_leaves(self.tokens[1:-1], ()))


def tokens_of(text: str) -> list[Token]:
    """Splits Rust source into tokens, dropping all comments except inner doc comments such as `//!`."""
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


def item_tokens(tokens: list[Token]) -> Iterator[tuple[list[str], list[Token]]]:
    """Yields each item's attributes, and its other tokens without its visibility."""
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


def is_test_item(heading: str, attributes: list[str]) -> bool:
    return heading in ("mod test", "mod tests") or any(map(_MARKS_A_TEST.fullmatch, attributes))


def outline(text: str, *, is_test: bool = False) -> list[Declaration]:
    """Returns every item that is not inside a function, with each item before those nested in it."""

    def within(tokens: list[Token], outer: Declaration | None) -> Iterator[Declaration]:
        end = 0
        for attributes, run in item_tokens(tokens):
            start, end = next(token.start for token in tokens if token.start >= end), run[-1].end
            texts = [token.text for token in run]
            if not (found := _KIND.match(" ".join(texts))):
                continue
            kind, visibility = found[1] or found[0], _VISIBILITY.search(text, start, run[0].start)
            names = (it for it in run[found[0].count(" ") + 1 :] if it.text.isidentifier() and it.text != "mut")
            item = Declaration(
                kind=kind,
                name=next(names, run[0]),
                tokens=run,
                attributes=attributes,
                start=start,
                head=visibility.start() if visibility else run[0].start,
                visibility=visibility[0].strip() if visibility else "",
                is_test=(outer.is_test if outer else is_test) or is_test_item(" ".join(texts[:2]), attributes),
                modules=(*outer.modules, outer.name.text) if outer and outer.kind == "mod" else _modules(outer),
                owner=outer if outer and outer.kind != "mod" else None,
            )
            yield item
            if kind in ("mod", "impl", "trait"):
                yield from within(run[-1].inside, item)

    return list(within(tokens_of(text), None))


def _modules(item: Declaration | None) -> tuple[str, ...]:
    return item.modules if item else ()


def separated(tokens: list[Token]) -> list[list[Token]]:
    """Splits tokens at commas, except those between angle brackets."""
    parts: list[list[Token]] = [[]]
    depth = 0
    for before, token in zip(["", *(it.text for it in tokens)], tokens):
        depth += (token.text == "<") - (token.text == ">" and before != "-")
        if token.text == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def fields_of(struct: Declaration) -> Iterator[Token]:
    """Yields the first token of each field of a struct, after the field's attributes."""
    bodies = [token for token in struct.tokens if token.text in ("{", "(") and struct.kind == "struct"]
    for part in separated(bodies[-1].inside) if bodies else ():
        while part[0].text == "#" and part[2:]:
            part = part[2:]
        yield part[0]


def _leaves(tokens: list[Token], prefix: tuple[str, ...]) -> Iterator[Leaf]:
    for part in separated(tokens):
        alias = part[-1].text if part[1:] and part[-2].text == "as" else ""
        path = (*prefix, *(it.text for it in (part[:-2] if alias else part) if it.text not in (":", "{")))
        if part[-1].text == "{":
            yield from _leaves(part[-1].inside, path)
        elif path:
            yield Leaf(path[:-1] if path[1:] and path[-1] == "self" else path, alias, part[-1])


def rows_of(tokens: list[Token], before: str = "") -> Iterator[tuple[list[Token], str]]:
    """Yields the tokens as a row, then the row inside each pair of brackets, each with the token before it."""
    yield tokens, before
    for previous, token in zip(["", *(it.text for it in tokens)], tokens):
        if token.inside:
            yield from rows_of(token.inside, previous)
