"""What an import did."""

from dataclasses import dataclass, field

import polars as pl

PLACE = "_place"
"""The column that says where a row came from."""


@dataclass
class Report:
    kind: str
    imported: int = 0
    already_there: int = 0
    unreadable: list[str] = field(default_factory=list)
    """Where each is, and what is wrong with it."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def without(self, rows: pl.DataFrame, problem: pl.Expr) -> pl.DataFrame:
        """Names and leaves out each row for which `problem` is not null."""
        problems = rows.select(problem).to_series()
        named = rows.filter(problems.is_not_null()).select(pl.col(PLACE) + ": " + problems.drop_nulls())
        self.unreadable += named.to_series().to_list()
        return rows.filter(problems.is_null())
