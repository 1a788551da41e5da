"""Parses a Go file's declarations and imports. It is copied into tasks, so it uses only the standard library."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, NamedTuple

_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | `[^`]*` | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \d[\w.]* | \w+"""
    r"| \.\.\. | := | \+\+ | -- | \n | [^\s\ufeff]",
    re.VERBOSE | re.DOTALL,
)
_ENDS_A_STATEMENT = re.compile(r"""[\w"'`(\[{]|\+\+|--""")
_KEYWORDS_THAT_GO_ON = ("const", "func", "import", "type", "var")


@dataclass(eq=False)
class Token:
    """A word, a punctuation mark, or a pair of brackets with the tokens between them."""

    text: str
    start: int
    end: int
    inside: list[Token] = field(default_factory=list)
    qualifier: str | None = None
    """For a selector, the token before its dot."""
    is_before_colon: bool = False


class Import(NamedTuple):
    """One import in a Go file. `first` is the token of its alias, or else of its path."""

    alias: str
    path: str
    first: Token


def _tokens(text: str) -> list[Token]:
    """Splits Go source into tokens, dropping comments and adding the semicolons that Go infers."""
    stack = [Token("", 0, len(text))]
    for match in _TOKEN.finditer(text):
        word, row = match.group(), stack[-1].inside
        last = row[-1].text if row else ""
        if word.startswith(("//", "/*", "\n")):
            if "\n" in word and _ENDS_A_STATEMENT.match(last) and last not in _KEYWORDS_THAT_GO_ON:
                row.append(Token(";", *match.span()))
        elif word in (")", "]", "}") and len(stack) > 1:
            stack.pop().end = match.end()
        else:
            if word == ":" and row:
                row[-1].is_before_colon = True
            row.append(Token(word, *match.span(), qualifier=row[-2].text if last == "." and row[1:] else None))
            if word in ("(", "[", "{"):
                stack.append(row[-1])
    return stack[0].inside


def _statements(tokens: list[Token]) -> list[list[Token]]:
    statements: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == ";":
            statements.append([])
        else:
            statements[-1].append(token)
    return [statement for statement in statements if statement]


def _listed(statement: list[Token]) -> Iterator[Token]:
    """Yields the names that a declaration starts with, such as `a` and `b` in `a, b int`."""
    yield statement[0]
    for comma, name in zip(statement[1::2], statement[2::2]):
        if comma.text != ",":
            return
        yield name


class GoFile:
    """A Go file's package-level declarations, and every identifier in it."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text, self.package = path, text, ""
        self.names: set[str] = set()
        self.imports: list[Import] = []
        self.functions: dict[Token, tuple[str, str]] = {}
        """The text of each function's parameters and of its body."""
        self.members: dict[Token, tuple[str, str]] = {}
        """Where fields and methods are declared, with the names of their type and of themselves."""
        self.embedded: set[str] = set()
        self.words: list[Token] = []
        for keyword, *rest in _statements(_tokens(text)):
            if keyword.text == "package" and rest:
                self.package = rest[0].text
            elif keyword.text == "func" and rest[1:]:
                self._note_function(rest)
            elif rest:
                for spec in _statements(rest[0].inside) if rest[0].text == "(" else [rest]:
                    self._note_spec(keyword.text, spec)
        self.names -= {"_", "init"}

    def _note_function(self, tokens: list[Token]) -> None:
        if tokens[0].text == "(":
            receiver = [token.text for token in tokens[0].inside if token.text.isidentifier()]
            self.members[tokens[1]] = ("".join(receiver[-1:]), tokens[1].text)
        else:
            self.names.add(tokens[0].text)
            parameters, body = (self.text[it.start : it.end] for it in (tokens[1], tokens[-1]))
            self.functions[tokens[0]] = (parameters, body)
        self._note_words(tokens)

    def _note_spec(self, keyword: str, spec: list[Token]) -> None:
        if keyword == "import":
            self.imports.append(Import(spec[0].text if spec[1:] else "", spec[-1].text[1:-1], spec[0]))
        else:
            self.names.update(token.text for token in _listed(spec))
        self._note_words(spec, spec[0].text if keyword == "type" else "")

    def _note_words(self, tokens: list[Token], owner: str = "") -> None:
        for before, token in zip(["", *(it.text for it in tokens)], tokens):
            if token.text.isidentifier():
                self.words.append(token)
            if token.text == "{" and before in ("struct", "interface"):
                for statement in _statements(token.inside):
                    self._note_member(before, owner, statement)
            self._note_words(token.inside)

    def _note_member(self, kind: str, owner: str, statement: list[Token]) -> None:
        texts = [token.text for token in statement if token.text[0] not in '"`']
        if kind == "interface":
            names = statement[:1] if texts[1:2] == ["("] else []
        elif texts[:1] == ["*"] or texts[1:] in ([], ["["]) or texts[1] == ".":
            self.embedded.update([text for text in texts if text.isidentifier()][-1:])
            names = []
        else:
            names = list(_listed(statement))
        self.members.update((token, (owner, token.text)) for token in names)
