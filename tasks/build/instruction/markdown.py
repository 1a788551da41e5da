"""Splits what people write on a pull request into blocks, leaving each as it was written."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_HEADING = re.compile(r"(#{1,6})\s+(.*?)[\s#:]*$|\*\*([^*]+?):?\*\*:?\s*$")
BOLD_LEVEL = 7


@dataclass(frozen=True)
class Block:
    text: str

    @property
    def is_fenced(self) -> bool:
        return _FENCE.match(self.text.partition("\n")[0]) is not None

    @property
    def is_code(self) -> bool:
        return self.is_fenced or all(line.startswith(("    ", "\t")) for line in self.text.splitlines())

    @property
    def heading(self) -> tuple[int, str] | None:
        """Its level and its words. A line in bold is a heading of the lowest level."""
        match = None if "\n" in self.text else _HEADING.match(self.text)
        return (len(match[1] or "") or BOLD_LEVEL, match[2] or match[3] or "") if match else None


def blocks_of(text: str) -> Iterator[Block]:
    """Paragraphs, headings and fenced code, less HTML comments. A fence that is left open is closed."""
    lines = iter(re.split(r"\r?\n", text))
    paragraph: list[str] = []
    for written in lines:
        fence = _FENCE.match(written)
        line = written if fence else _without_comments(written, lines).rstrip()
        stands_alone = fence or _HEADING.match(line)
        if paragraph and (stands_alone or not line):
            yield Block("\n".join(paragraph))
            paragraph = []
        if stands_alone:
            yield Block("\n".join([line, *_rest_of_fence(fence, lines)]) if fence else line)
        elif line:
            paragraph.append(line)
    if paragraph:
        yield Block("\n".join(paragraph))


def without_sections(blocks: Iterable[Block], is_unwanted: Callable[[str], object]) -> Iterator[Block]:
    dropped_level = None
    for block in blocks:
        if block.heading and (dropped_level is None or block.heading[0] <= dropped_level):
            dropped_level = block.heading[0] if is_unwanted(block.heading[1]) else None
        if dropped_level is None:
            yield block


def without_empty_sections(blocks: Iterable[Block]) -> list[Block]:
    """The title stays."""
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


def _rest_of_fence(fence: re.Match[str], lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        yield line
        if line.strip().startswith(fence[1]) and not line.strip().strip(fence[1][0]):
            return
    yield fence[0]


def _without_comments(line: str, later: Iterator[str]) -> str:
    kept = ""
    while opening := next((found for found in re.finditer(r"`[^`]*`|<!--", line) if found[0] == "<!--"), None):
        kept, line = kept + line[: opening.start()], line[opening.end() :]
        while "-->" not in line:
            line = next(later, "-->")
        line = line.partition("-->")[2]
    return kept + line
