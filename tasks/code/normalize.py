"""Reduces a source file to the parts that can affect a test."""

import re

from ownbench.tasks.code.syntax import Source

# Formatters add and remove these.
_PUNCTUATION = re.compile(rb"[\s,;:()]|->")


def normalized(source: Source) -> bytes:
    """Returns a file's code without comments, imports, type hints and layout, so that versions can be compared."""
    if source.grammar is None:
        return source.content
    inert, is_text = source.mask("comment", "inert"), source.mask("text")
    pieces = []
    for run in re.finditer(rb"\x00+|\x01+|[\x02\x03]+", bytes(2 * a + b for a, b in zip(inert, is_text, strict=True))):
        piece = source.content[run.start() : run.end()]
        if run[0][0] < 2:
            pieces.append(piece if run[0][0] else _PUNCTUATION.sub(b"", piece).replace(b"'", b'"'))
    return b"".join(pieces)
