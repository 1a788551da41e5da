"""What an import did."""

from dataclasses import dataclass, field

import polars as pl

PLACE = "_place"
"""The column that says where a row came from."""


@dataclass
class ImportReport:
    kind: str
    imported: int = 0
    already_there: int = 0
    unreadable: list[str] = field(default_factory=list)
    """Where each is, and what is wrong with it."""
    bad_cells: list[str] = field(default_factory=list)
    """The same for each cell that is null, in a row that was kept."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def without(self, rows: pl.DataFrame, problem: pl.Expr) -> pl.DataFrame:
        """Names and leaves out each row for which `problem` is not null."""
        problems = rows.select(problem).to_series()
        named = rows.filter(problems.is_not_null()).select(pl.col(PLACE) + ": " + problems.drop_nulls())
        self.unreadable += named.to_series().to_list()
        return rows.filter(problems.is_null())

    def name_bad_cells(self, cells: pl.Series, places: pl.Series, is_bad: pl.Series) -> None:
        named = zip(places.filter(is_bad), cells.filter(is_bad).cast(pl.String).str.head(60), strict=True)
        self.bad_cells += [f"{place}: its {cells.name} is `{text}`" for place, text in named]
