"""Prints data to standard output, and remarks to standard error. Users' text is never read as Rich markup."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

out = Console(highlight=False, soft_wrap=True)
err = Console(highlight=False, soft_wrap=True, stderr=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_NUMERIC = re.compile(r"[-$±]? ?[\d.,]+(e[-+]?\d+)?( ?[%s])?|-|unknown|NULL")


def plain(text: str) -> str:
    """Replaces the control characters that would let a commit message or a log control the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str = "", style: str = "") -> None:
    """Prints a line of the result to standard output."""
    out.print(Text(plain(text), style))


def remark(text: str, style: str = "") -> None:
    """Prints a line that is not part of the result to standard error."""
    err.print(Text(plain(text), style))


def warn(text: str) -> None:
    err.print(Text.assemble(("warning: ", "yellow"), plain(text)))


def fail(cause: str, fix: str) -> None:
    err.print(Text.assemble(("error: ", "bold red"), plain(cause), "\n", ("fix:   ", "bold"), plain(fix)))


def next_step(text: str) -> None:
    """Suggests what to do next, on standard error."""
    err.print(Text.assemble("\n", ("next: ", "bold cyan"), plain(text)))


def heading(text: str) -> None:
    say(f"\n{text}", "bold")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table with one line per row and nothing truncated, so that it can be piped."""
    cells = [[re.sub(r"[\n\t]", " ", plain(str(value))) for value in row] for row in [columns, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [all(map(_NUMERIC.fullmatch, column[1:])) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True))
        return "  ".join(padded).rstrip()

    say(line(cells[0]), "bold")
    sys.stdout.writelines(f"{line(row)}\n" for row in cells[1:])
    sys.stdout.flush()


def file_size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{max(size // 1000, 1)} KB"


def document(value: object) -> None:
    """Prints a value as one JSON document, with null for any number that is not finite."""
    print(json.dumps(_as_json(value), indent=2, allow_nan=False), flush=True)


def _as_json(value: object) -> object:
    match value:
        case dict():
            return {str(key): _as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_as_json(item) for item in value]
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case date() | time():
            return value.isoformat()
        case None | int() | str():
            return value
        case _:
            return str(value)
