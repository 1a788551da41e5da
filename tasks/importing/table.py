"""Reads a CSV or Parquet table of trials, allowing for the ways that spreadsheets and people save one."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from ownbench.schemas.errors import UsageError
from ownbench.tasks.importing.coerce import coerce_columns
from ownbench.tasks.importing.report import LOCATION, ImportReport
from ownbench.warehouse.analysis.format import counted, some
from ownbench.warehouse.export import FORMULA_START
from ownbench.warehouse.load.imported import COLUMNS

REQUIRED_COLUMNS = ("name", "task_id", "reward")
SEPARATORS = ",;\t|"
MAX_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_TITLE_LINES = 50
MAX_LINE_CHARACTERS = 2**20
_BATCH_ROWS = 50_000
_BY_LETTERS = {name.replace("_", ""): name for name in COLUMNS}


def read_table(path: Path, report: ImportReport) -> pl.DataFrame:
    """Reads a table's known columns with their proper types, and adds its problems to `report`."""
    if not path.is_file():
        raise UsageError(f"{path} is not a regular file.", "save the table to a file, and import that")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than 4 GB.", "split it into smaller files")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1" or path.suffix.lower() == ".parquet":
        return coerce_columns(_read_parquet(path, report), report, ",")
    try:
        with path.open(encoding="utf-8-sig", newline="") as text:
            separator, header, lines = _find_header(path, text)
            return coerce_columns(_read_csv(path, text, separator, header, lines, report), report, separator)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is neither Parquet nor UTF-8 text.", "save it as CSV UTF-8") from error


def _read_parquet(path: Path, report: ImportReport) -> pl.DataFrame:
    try:
        table = pl.scan_parquet(path, glob=False)
        header = table.collect_schema().names()
        columns = _known_columns(path, header, report)
        _check_row_count(path, table.select(pl.len()).collect().item())
        known = (pl.nth(index).alias(name) for index, name in columns.items())
        return table.select(*known, pl.format("row {}", pl.int_range(1, pl.len() + 1)).alias(LOCATION)).collect()
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"{path} is not a valid Parquet file: {error}.", "export the file again") from error


def _find_header(path: Path, text: TextIO) -> tuple[str, list[str], int]:
    """Returns the separator, cells and line number of the header, or else of the line that is most like one."""
    best: tuple[int, str, list[str], int] = (0, ",", [], 0)
    for number, line in enumerate(islice(iter(lambda: text.readline(100_000), ""), MAX_TITLE_LINES), start=1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])
            found = len(set(REQUIRED_COLUMNS).intersection(map(_column_of, cells)))
            if found == len(REQUIRED_COLUMNS):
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
            location = f"line {lines + reader.line_num}"
            if cells == header or not "".join(cells).strip():
                continue
            _check_row_count(path, reader.line_num)
            if columns.get(width - 1) == "error" and "".join(cells[width:]).strip():  # an unquoted error message
                cells = [*cells[: width - 1], separator.join(cells[width - 1 :])]
            # Too many cells mean that a separator in a value shifted the others. Too few are fine: empty ones get cut.
            if "".join(cells[width:]).strip():
                report.unreadable.append(f"{location}: it has {len(cells)} values for {width} columns")
            else:
                yield [location, *(cells[index] if index < len(cells) else "" for index in columns)]

    schema = dict.fromkeys([LOCATION, *columns.values()], pl.String)
    try:
        parts = [pl.DataFrame(list(batch), schema, orient="row") for batch in batched(rows(), _BATCH_ROWS)]
    except csv.Error as error:
        raise UsageError(
            f"{path} is not valid CSV at line {lines + reader.line_num}: {error}.",
            "look for an unclosed quote on or above that line",
        ) from error
    return pl.concat([pl.DataFrame(schema=schema), *parts]).select(pl.all().str.replace(f"^'({FORMULA_START})", "$1"))


def _column_of(heading: str) -> str | None:
    return _BY_LETTERS.get(re.sub(r"[\W_]", "", heading.lower()))


def _known_columns(path: Path, header: Sequence[str], report: ImportReport) -> dict[int, str]:
    columns = {index: name for index, heading in enumerate(header) if (name := _column_of(heading))}
    if missing := [name for name in REQUIRED_COLUMNS if name not in columns.values()]:
        raise UsageError(
            f"{path} has no column {' and no '.join(missing)}.",
            "give it a header with name (the config), task_id and reward (1 for a pass)",
        )
    if twice := [name for name, count in Counter(columns.values()).items() if count > 1]:
        raise UsageError(f"{path} has two columns for {twice[0]}.", "remove one of the two columns")
    if others := [heading.strip() for index, heading in enumerate(header) if index not in columns and heading.strip()]:
        report.notes.append(f"Ignored {counted(len(others), 'unknown column')}: {some(others, 20)}.")
    return columns


def _check_row_count(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise UsageError(
            f"{path} has over {MAX_ROWS:,} rows.", "split it, with a `run_id` that keeps each run together"
        )
