"""Collects the counts and problems of an import."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

LOCATION = "_location"
"""The column that says where a row came from."""


@dataclass
class ImportReport:
    """Says what an import added, skipped and could not read."""

    kind: Literal["trials", "tasks"]
    imported: int = 0
    already_there: int = 0
    unreadable: list[str] = field(default_factory=list)
    """The location and the problem of each row, file or task that was left out."""
    bad_cells: list[str] = field(default_factory=list)
    """The location and the value of each invalid cell that was set to null in a row that was kept."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def drop_rows(self, rows: pl.DataFrame, problem: pl.Expr) -> pl.DataFrame:
        """Reports and drops each row for which `problem` is not null, and returns the other rows."""
        problems = rows.select(problem).to_series()
        named = rows.filter(problems.is_not_null()).select(pl.col(LOCATION) + ": " + problems.drop_nulls())
        self.unreadable += named.to_series().to_list()
        return rows.filter(problems.is_null())

    def add_bad_cells(self, cells: pl.Series, locations: pl.Series, is_bad: pl.Series) -> None:
        named = zip(locations.filter(is_bad), cells.filter(is_bad).cast(pl.String).str.head(60), strict=True)
        self.bad_cells += [f"{place}: its {cells.name} is `{text}`" for place, text in named]
