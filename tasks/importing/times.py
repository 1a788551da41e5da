"""Reads a column of times in any usual spelling. One with no zone is UTC."""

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


def times(cells: pl.Series, places: pl.Series) -> pl.Series:
    if cells.dtype.is_temporal():
        return cells.cast(TIME, strict=False)
    text = cells.cast(pl.String)
    spaced = text.str.replace(r"^(\d{4}-\d\d-\d\d)T", "$1 ")
    quick = (spaced.str.to_datetime(layout, time_unit="us", strict=False).cast(TIME) for layout in _ISO)
    is_iso = text.str.contains(r"^\d{4}-")
    read = pl.select(pl.coalesce(pl.when(is_iso).then(pl.coalesce(quick)), _counted(text))).to_series()
    rest = text.filter(read.is_null()).drop_nulls().unique()
    day_first = _is_day_first(text, places)
    spelt = pl.Series([_spelt(value, day_first) for value in rest], dtype=TIME)
    return read.fill_null(text.replace_strict(rest, spelt, default=None, return_dtype=TIME))


def _counted(text: pl.Series) -> pl.Expr:
    """A spreadsheet's days, or Unix's seconds or milliseconds."""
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


def _is_day_first(text: pl.Series, places: pl.Series) -> bool:
    first, mark, second = (text.str.extract(_DAY_AND_MONTH, group) for group in (1, 2, 3))
    first, second = first.cast(pl.Int64), second.cast(pl.Int64)
    day_first, month_first = (first > 12).any() or (mark == ".").any(), (second > 12).any()
    unsure = (first != second) & (first <= 12) & (second <= 12)
    if day_first == month_first and unsure.any():
        raise UsageError(
            f"the {text.name} `{text.filter(unsure)[0]}` in {places.filter(unsure)[0]} may have its day or its month "
            "first.",
            "write the dates as 2026-03-04",
        )
    return day_first


def _spelt(text: str, day_first: bool) -> datetime | None:
    """None unless it gives a whole date, since the parser would fill in the rest."""
    day_first = day_first and re.match(_DAY_AND_MONTH, text) is not None
    try:
        with warnings.catch_warnings(action="error"):  # such as for a zone that it does not know
            one, other = (
                parser.parse(text[:100], default=datetime(year, month, month, tzinfo=UTC), dayfirst=day_first)
                for year, month in ((2001, 1), (2002, 3))
            )
        return one.astimezone(UTC) if one == other else None
    except (ValueError, OverflowError, Warning):
        return None
