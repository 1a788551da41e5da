"""Parses a column of times in any common format. A time without a zone is taken as UTC."""

import re
import warnings
from datetime import UTC, datetime

import polars as pl
from dateutil import parser

from ownbench.schemas.errors import UsageError

TIME = pl.Datetime("us", "UTC")
_ISO = ("%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d")
_DAY_AND_MONTH = r"^(\d{1,2})([/.-]) ?(\d{1,2})[/.-] ?(\d{4}|\d{2})\b"
_SPREADSHEET_DAYS, _SPREADSHEET_1970 = (20_000, 80_000), 25_569


def parse_times(cells: pl.Series, locations: pl.Series) -> pl.Series:
    if cells.dtype.is_temporal():
        return cells.cast(TIME, strict=False)
    text = cells.cast(pl.String)
    spaced = text.str.replace(r"^(\d{4}-\d\d-\d\d)T", "$1 ")
    quick = (spaced.str.to_datetime(layout, time_unit="us", strict=False).cast(TIME) for layout in _ISO)
    is_iso = text.str.contains(r"^\d{4}-")
    read = pl.select(pl.coalesce(pl.when(is_iso).then(pl.coalesce(quick)), _from_number(text))).to_series()
    rest = text.filter(read.is_null()).drop_nulls().unique()
    day_first = _is_day_first(text, locations)
    written = pl.Series([_from_text(value, day_first) for value in rest], dtype=TIME)
    return read.fill_null(text.replace_strict(rest, written, default=None, return_dtype=TIME))


def _from_number(text: pl.Series) -> pl.Expr:
    """Reads a number as a spreadsheet's day count, or as Unix seconds or milliseconds."""
    number = pl.lit(text.str.replace(",", ".").cast(pl.Float64, strict=False))
    seconds = (
        pl.when(number.is_between(*_SPREADSHEET_DAYS))
        .then(((number - _SPREADSHEET_1970) * 86_400).round())
        .when(number.is_between(1e9, 1e10))
        .then(number)
        .when(number.is_between(1e12, 1e13))
        .then(number / 1000)
    )
    return (seconds * 1e6).cast(pl.Int64).cast(TIME)


def _is_day_first(text: pl.Series, locations: pl.Series) -> bool:
    """Tells whether the dates put the day before the month, and raises an error if that is ambiguous."""
    first, mark, second = (text.str.extract(_DAY_AND_MONTH, group) for group in (1, 2, 3))
    first, second = first.cast(pl.Int64), second.cast(pl.Int64)
    day_first, month_first = (first > 12).any() or (mark == ".").any(), (second > 12).any()
    ambiguous = (first != second) & (first <= 12) & (second <= 12)
    if day_first == month_first and ambiguous.any():
        raise UsageError(
            f"the {text.name} `{text.filter(ambiguous)[0]}` in {locations.filter(ambiguous)[0]} may have its day "
            "or its month first.",
            "write the dates as YYYY-MM-DD",
        )
    return day_first


def _from_text(text: str, day_first: bool) -> datetime | None:
    """Parses a time with dateutil. Returns None for an incomplete date, which dateutil would fill in with defaults."""
    day_first = day_first and re.match(_DAY_AND_MONTH, text) is not None
    try:
        with warnings.catch_warnings(action="error"):  # dateutil only warns of an unknown time zone
            one, other = (
                parser.parse(text[:100], default=datetime(year, month, month, tzinfo=UTC), dayfirst=day_first)
                for year, month in ((2001, 1), (2002, 3))
            )
        return one.astimezone(UTC) if one == other else None
    except (ValueError, OverflowError, Warning):
        return None
