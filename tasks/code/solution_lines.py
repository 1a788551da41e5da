"""Finds lines of the reference solution that are quoted in other text, such as an instruction."""

import re
from dataclasses import dataclass

from ownbench.tasks.code.change import Excerpt, ParsedChange
from ownbench.tasks.code.definitions import definitions_in
from ownbench.tasks.repo.paths import language_of_file

MIN_TOKENS = 4
MIN_CHARACTERS = 9

_NO_LOGIC = re.compile(r"(import|from|use|pub use|package|using|require|#include)\b|#|//|/?\*|@|.*\brequire\(")


@dataclass(frozen=True)
class SolutionLines:
    """Holds the lines of the reference that would give the solution away if an instruction quoted them."""

    lines: dict[str, str]
    """The revealing lines, keyed by their tokens so that spacing does not matter."""
    size: int
    """How many lines of code or data the reference adds."""
    known: str
    """The tokens of the base files and the tests. A line that also occurs there shows usage, and may be quoted."""

    @classmethod
    def of(cls, change: ParsedChange) -> "SolutionLines":
        known = [file.before.content for file in change.files]
        known += [line for test in change.tests() for _, line in test.lines()]
        known_tokens = _tokens(b"\n".join(known).decode(errors="replace"))
        lines, size = {}, 0
        for part in change.reference:
            signatures = _tokens("\n".join(found.signature for found in definitions_in(part.source)))
            for line, code in _code_lines(part):
                size += 1
                tokens = _tokens(line.rstrip(";,:{ "))
                if _reveals_logic(line, code, part) and tokens not in signatures:
                    lines[tokens] = line
        return cls(lines, size, known_tokens)

    def quoted_in(self, text: str) -> list[str]:
        quoted = _tokens(text)
        return [line for tokens, line in self.lines.items() if tokens in quoted and tokens not in self.known]


def _code_lines(part: Excerpt) -> list[tuple[str, str]]:
    """Returns each line twice: without its comments, and without both its comments and its string literals."""
    comments, strings = part.source.mask("comment"), part.source.mask("comment", "string")

    def without(mask: bytearray, offset: int, line: bytes) -> str:
        return bytes(byte for at, byte in enumerate(line, offset) if not mask[at]).decode(errors="replace").strip()

    lines = ((without(comments, *line), without(strings, *line)) for line in part.lines())
    return [(line, code) for line, code in lines if line]


def _reveals_logic(line: str, code: str, part: Excerpt) -> bool:
    return (
        language_of_file(part.file.path) is not None
        and not _NO_LOGIC.match(line)
        and len(re.findall(r"\w+", code)) >= 2
        and len(_tokens(line.rstrip(";,:{ ")).split()) >= MIN_TOKENS
        and len(line.replace(" ", "")) >= MIN_CHARACTERS
    )


def _tokens(text: str) -> str:
    return f" {' '.join(re.findall(r'\w+|[^\w\s]', text))} "
