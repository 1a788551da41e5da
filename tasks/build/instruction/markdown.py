"""Splits Markdown into paragraphs, headings and code blocks, keeping each exactly as it was written."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.token import Token

_HEADING = re.compile(r"(#{1,6})\s+(.*?)[\s#:]*$|\*\*([^*]+?):?\*\*:?\s*$")
_CODE_SPAN_OR_COMMENT = re.compile(r"(`[^`\n]*`)|<!--.*?(?:-->|\Z)", re.DOTALL)
BOLD_LEVEL = 7


def _comment_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.src.startswith("<!--", state.bMarks[start]) and html_block(state, start, end, silent)


# Commit messages are only roughly Markdown, so lists, quotes and HTML other than comments are read as plain text.
_PARSER = MarkdownIt("zero", {"html": True}).enable("fence").disable("inline")
_PARSER.block.ruler.before("paragraph", "comment", _comment_rule, {"alt": ["paragraph"]})


@dataclass(frozen=True)
class Block:
    """A paragraph, a heading or a block of code."""

    text: str

    @property
    def is_code(self) -> bool:
        is_indented = all(line.startswith(("    ", "\t")) for line in self.text.splitlines())
        return is_indented or any(_fences(self.text.split("\n")[:1]))

    @property
    def heading(self) -> tuple[int, str] | None:
        """Returns the level and text, if the block is a heading. A line in bold is a heading of the lowest level."""
        match = None if "\n" in self.text else _HEADING.match(self.text)
        return (len(match[1] or "") or BOLD_LEVEL, match[2] or match[3] or "") if match else None


def blocks_of(text: str) -> Iterator[Block]:
    """Yields the text's paragraphs, headings and fenced code, without HTML comments. An open fence is closed."""
    lines, position = re.split(r"\r?\n", text), 0
    for fence in _fences(lines):
        start, end = fence.map or (0, 0)
        yield from _prose_blocks(lines[position:start])
        is_closed = fence.content.count("\n") == end - start - 2
        closing = [] if is_closed else [lines[start].partition(fence.markup)[0] + fence.markup]
        yield Block("\n".join(lines[start:end] + closing))
        position = end
    yield from _prose_blocks(lines[position:])


def without_sections(blocks: Iterable[Block], is_unwanted: Callable[[str], object]) -> Iterator[Block]:
    """Drops each section, with its subsections, for whose heading `is_unwanted` is true."""
    dropped_level = None
    for block in blocks:
        if block.heading and (dropped_level is None or block.heading[0] <= dropped_level):
            dropped_level = block.heading[0] if is_unwanted(block.heading[1]) else None
        if dropped_level is None:
            yield block


def without_empty_sections(blocks: Iterable[Block]) -> list[Block]:
    """Drops headings that have nothing under them, except the title and lines in bold."""
    kept: list[Block] = []
    for block in reversed(list(blocks)):
        level = block.heading[0] if block.heading else 0
        is_empty = not kept or (kept[-1].heading is not None and kept[-1].heading[0] <= level)
        if not (is_empty and 1 < level < BOLD_LEVEL):
            kept.append(block)
    return kept[::-1]


def joined(blocks: Iterable[Block]) -> str:
    return "\n\n".join(block.text for block in blocks)


def code_span(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _fences(lines: list[str]) -> Iterator[Token]:
    """Finds fenced code at any indentation. Collapsing whitespace also keeps a lone CR from counting as a new line."""
    tokens = _PARSER.parse("".join(" ".join(line.split()) + "\n" for line in lines))
    return (token for token in tokens if token.type == "fence")


def _prose_blocks(lines: list[str]) -> Iterator[Block]:
    text = _CODE_SPAN_OR_COMMENT.sub(r"\1", "\n".join(lines))
    # No two matches are equal, so each heading is a group of its own.
    groups = groupby(map(str.rstrip, text.split("\n")), lambda line: line and _HEADING.match(line))
    return (Block("\n".join(group)) for key, group in groups if key != "")
