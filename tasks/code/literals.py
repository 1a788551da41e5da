"""Extracts the string literals of a source file."""

import re
from collections.abc import Iterator

from ownbench.tasks.code.syntax import Source

GAP = "\0"
"""Marks the place of a computed part in a literal, such as `{name}` in an f-string."""

_ESCAPES = {"n": "\n", "r": "\n", "t": " ", '"': '"', "'": "'"}
_QUOTED = re.compile(r""""((?:[^"\\\n]|\\.)*)"|(?<!\w)'((?:[^'\\\n]|\\.)*)'""")


def literals_in(source: Source) -> Iterator[tuple[int, str]]:
    """Yields the offset and text of each line of each string literal, skipping docstrings, titles and imports."""
    if source.grammar is None:
        yield from _without_grammar(source)
        return
    ignored, is_text = source.mask("comment", "remark", "module"), source.mask("text")
    end = 0
    for string in source.nodes("string"):
        if string.start_byte < end or ignored[string.start_byte]:
            continue
        end = string.end_byte
        text = "".join(_parts(source, is_text, string.start_byte, end))
        offset = string.start_byte
        for line in text.split("\n"):
            yield from ((offset, piece.strip()) for piece in _unescaped(line).split("\n") if piece.strip())
            offset = source.content.find(b"\n", offset, end) + 1 or offset


def _parts(source: Source, is_text: bytearray, start: int, end: int) -> Iterator[str]:
    for run in re.finditer(rb"\x01+|\x00+", is_text[start:end]):
        part = source.content[start + run.start() : start + run.end()].decode(errors="replace")
        if run[0][0]:
            yield part
        elif "{" in part or "}" in part:
            yield GAP


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), text)


def _without_grammar(source: Source) -> Iterator[tuple[int, str]]:
    for offset, line in source.lines():
        text = line.decode(errors="replace").strip()
        quoted = [double or single for double, single in _QUOTED.findall(text)]
        if not re.match(r"#|//|/?\*", text):
            yield from ((offset, piece) for piece in quoted or [text] if piece)
