"""Reads a table of trials as people save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from ownbench.schemas.errors import UsageError
from ownbench.tasks.importing.coerce import typed
from ownbench.tasks.importing.report import PLACE, ImportReport
from ownbench.warehouse.export import FORMULA_START
from ownbench.warehouse.load.imported import COLUMNS

NEEDED = ("name", "task_id", "reward")
SEPARATORS = ",;\t|"
MAX_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_TITLE_LINES = 50
MAX_LINE_CHARACTERS = 2**20
_BATCH_ROWS = 50_000
_BY_LETTERS = {name.replace("_", ""): name for name in COLUMNS}


def read_table(path: Path, report: ImportReport) -> pl.DataFrame:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is not a file of up to 4 GB.", "save it as one, or split it")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1" or path.suffix.lower() == ".parquet":
        return typed(_read_parquet(path, report), report, ",")
    try:
        with path.open(encoding="utf-8-sig", newline="") as text:
            separator, header, lines = _find_header(path, text)
            return typed(_read_csv(path, text, separator, header, lines, report), report, separator)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is neither Parquet nor UTF-8 text.", "save it as CSV UTF-8") from error


def _read_parquet(path: Path, report: ImportReport) -> pl.DataFrame:
    try:
        table = pl.scan_parquet(path, glob=False)
        header = table.collect_schema().names()
        columns = _known_columns(path, header, report)
        _require_few_enough(path, table.select(pl.len()).collect().item())
        known = (pl.nth(index).alias(name) for index, name in columns.items())
        return table.select(*known, pl.format("row {}", pl.int_range(1, pl.len() + 1)).alias(PLACE)).collect()
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"{path} is not a whole Parquet file: {error}.", "write it again") from error


def _find_header(path: Path, text: TextIO) -> tuple[str, list[str], int]:
    """Gives the separator, the header and its line. Failing that, the line that is most like a header."""
    best: tuple[int, str, list[str], int] = (0, ",", [], 0)
    for number, line in enumerate(islice(iter(lambda: text.readline(100_000), ""), MAX_TITLE_LINES), start=1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])
            found = len(set(NEEDED).intersection(map(_column_of, cells)))
            if found == len(NEEDED):
                return separator, cells, number
            best = max(best, (found, separator, cells, number), key=lambda candidate: candidate[0])
    return best[1:]


def _read_csv(
    path: Path, text: TextIO, separator: str, header: list[str], lines: int, report: ImportReport
) -> pl.DataFrame:
    columns = _known_columns(path, header, report)
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    width = max(index for index, cell in enumerate(header) if cell.strip()) + 1

    def rows() -> Iterator[list[str]]:
        for cells in reader:
            place = f"line {lines + reader.line_num}"
            if cells == header or not "".join(cells).strip():
                continue
            _require_few_enough(path, reader.line_num)
            if columns.get(width - 1) == "error" and "".join(cells[width:]).strip():  # a message with no quotes
                cells = [*cells[: width - 1], separator.join(cells[width - 1 :])]
            # A separator in a value shifts those after it. Empty cells at the end are often left off.
            if "".join(cells[width:]).strip():
                report.unreadable.append(f"{place}: it has {len(cells)} values for {width} columns")
            else:
                yield [place, *(cells[index] if index < len(cells) else "" for index in columns)]

    schema = dict.fromkeys([PLACE, *columns.values()], pl.String)
    try:
        parts = [pl.DataFrame(list(batch), schema, orient="row") for batch in batched(rows(), _BATCH_ROWS)]
    except csv.Error as error:
        raise UsageError(
            f"{path} breaks off at line {lines + reader.line_num}: {error}.", "close the quote there or above it"
        ) from error
    return pl.concat([pl.DataFrame(schema=schema), *parts]).select(pl.all().str.replace(f"^'({FORMULA_START})", "$1"))


def _column_of(heading: str) -> str | None:
    return _BY_LETTERS.get(re.sub(r"[\W_]", "", heading.lower()))


def _known_columns(path: Path, header: Sequence[str], report: ImportReport) -> dict[int, str]:
    columns = {index: name for index, heading in enumerate(header) if (name := _column_of(heading))}
    if missing := [name for name in NEEDED if name not in columns.values()]:
        raise UsageError(
            f"{path} has no column {' and no '.join(missing)}.",
            "give it a header with name (the config), task_id and reward (1 for a pass)",
        )
    if twice := [name for name, count in Counter(columns.values()).items() if count > 1]:
        raise UsageError(f"{path} has two columns for {twice[0]}.", "remove one")
    if others := [heading.strip() for index, heading in enumerate(header) if index not in columns and heading.strip()]:
        report.notes.append(f"Not taken, as `trials` and `configs` have no such column: {', '.join(others[:20])}.")
    return columns


def _require_few_enough(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise UsageError(
            f"{path} has over {MAX_ROWS:,} rows.", "split it, with a `run_id` that keeps each run together"
        )
