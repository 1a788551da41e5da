"""Gives one spelling to a name that is written in several letter cases or Unicode forms."""

import re
import unicodedata
from collections import defaultdict

import polars as pl

from ownbench.tasks.importing.report import ImportReport

_CONFIG_COLUMNS = ("name", "harness", "harness_version", "model", "effort", "sandbox")
_COLOURS_AND_PADDING = re.compile(r"\x1b\[[\d;]*m|\x00")


def unify_spellings(
    rows: pl.DataFrame, known: pl.DataFrame, configs: pl.DataFrame, report: ImportReport
) -> pl.DataFrame:
    """Replaces each variant of a name with the spelling in the workspace, or else the first one in the table."""
    for column in (*_CONFIG_COLUMNS, "task_id"):
        stored = set((known if column == "task_id" else configs)[column].drop_nulls().unique())
        spellings = defaultdict(list)
        for text in dict.fromkeys([*sorted(stored), *rows[column].drop_nulls().unique(maintain_order=True)]):
            spellings[_folded(text)].append(text)
        changes = {}
        for first, *others in spellings.values():
            for other in (other for other in others if other not in stored):
                both = f"the {column} is spelt both {_quote(first, other)} and {_quote(other, first)}"
                if column == "task_id" and _may_be_two_tasks(rows, first, other):
                    report.warnings.append(f"{both}, and each config has both, so they count as two tasks.")
                else:
                    report.warnings.append(f"{both}; they count as one, under the first spelling.")
                    changes[other] = first
        rows = rows.with_columns(pl.col(column).replace(changes)) if changes else rows
    return rows


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", _COLOURS_AND_PADDING.sub("", text)).casefold().split())


def _looks_alike(one: str, other: str) -> bool:
    return unicodedata.normalize("NFKC", one) == unicodedata.normalize("NFKC", other)


def _quote(text: str, other: str) -> str:
    """Quotes a spelling, and adds its escaped form if it would look the same as the other."""
    return f"`{text}` ({text!a})" if _looks_alike(text, other) and not text.isascii() else f"`{text}`"


def _may_be_two_tasks(rows: pl.DataFrame, one: str, other: str) -> bool:
    """Tells whether two ids that differ only in case may be different tasks, because every config has both."""
    of_either = rows.filter(pl.col("task_id").is_in([one, other])).group_by("name").agg(pl.col("task_id").n_unique())
    return not _looks_alike(one, other) and (of_either["task_id"] == 2).all()
