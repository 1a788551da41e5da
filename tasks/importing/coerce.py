"""Turns a table's cells into the types of their columns, and never guesses between two readings."""

import contextlib
import json
from typing import Any

import polars as pl

from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Outcome
from ownbench.tasks.importing.report import PLACE, ImportReport
from ownbench.tasks.importing.rewards import require_rewards_from_0_to_1
from ownbench.tasks.importing.times import times
from ownbench.warehouse.load.imported import COLUMNS

_NOTHING = ["", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n"]
_TRUTHS = dict.fromkeys(["true", "yes", "pass", "passed"], "1") | dict.fromkeys(["false", "no", "fail", "failed"], "0")
_OUTCOME_WORDS = {"passed": "pass", "failed": "fail", "error": "env_error", "canceled": "cancelled"}
# In these a word such as `none` is a value.
_LITERAL = ("name", "task_id", "effort", "effort_sent", "harness", "harness_version", "sandbox")
_DECORATION = r"(?i)[$\s'\u2019%]|usd|us"
_EITHER = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
_SURE_OF = {
    ",": r"^-?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3}|\d{1,3}(\.\d{3})+,\d+)$",
    ".": r"^-?(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d{3}|\d{1,3}(,\d{3})+\.\d+)$",
}


def typed(rows: pl.DataFrame, report: ImportReport, separator: str) -> pl.DataFrame:
    """A cell that cannot be read is named, and is null. A row that has no result without it is left out."""
    names = [name for name in rows.columns if name != PLACE]
    rows = rows.with_columns(_cleaned(name, rows.schema[name]) for name in names)
    mark = _decimal_mark(rows, separator)
    values = rows.select(PLACE, *(_converted(rows[name], mark, rows[PLACE]).alias(name) for name in names))
    rewards = values["reward"]
    values = values.with_columns(_within_rules(values[name]) for name in names)
    needs_its_reward = values["outcome"].is_null() if "outcome" in names else pl.repeat(True, values.height, eager=True)
    require_rewards_from_0_to_1(
        values.with_columns(rewards).filter(needs_its_reward), rows["reward"].filter(needs_its_reward)
    )
    is_bad = {name: rows[name].is_not_null() & values[name].is_null() for name in names}
    is_lost = is_bad["reward"] & needs_its_reward
    for name in names:
        if not rows.schema[name].is_nested():
            report.name_bad_cells(rows[name], rows[PLACE], is_bad[name] & ~is_lost)
    problem = pl.format("its reward is `{}`", rows["reward"].cast(pl.String).str.head(60))
    return report.without(values.select(*names, PLACE), pl.when(is_lost).then(problem))


def _within_rules(cells: pl.Series) -> pl.Expr:
    """Null for a value that its column cannot hold, such as a negative cost."""
    cell = pl.col(cells.name)
    if cells.name in ("outcome", "outcome_if_honest"):
        cell = cell.str.to_lowercase().str.replace(r"[ -]", "_").replace(_OUTCOME_WORDS)
        return pl.when(cell.is_in([outcome.value for outcome in Outcome])).then(cell)
    if cells.name == "reward":
        return pl.when(cell.is_between(0, 1)).then(cell)
    return pl.when(cell >= 0).then(cell) if cells.dtype.is_numeric() else cell


def _cleaned(name: str, kind: Any) -> pl.Expr:
    cell = pl.col(name)
    if kind.is_float():
        return cell.fill_nan(None)
    if kind == pl.Duration and name.endswith("_seconds"):
        return cell.dt.total_microseconds() / 1e6
    is_time, is_list = kind in (pl.Date, pl.Datetime), kind == pl.List(pl.String)
    if kind.is_numeric() or (is_time and COLUMNS[name] == pl.Datetime) or (is_list and COLUMNS[name] == pl.List):
        return cell
    if not (is_time or kind in (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Null)):
        raise UsageError(
            f"the column {name} is of the type {kind}.", "write it as text or as a number, or leave it out"
        )
    text = cell.cast(pl.String).str.replace_all("\u00a0", " ").str.strip_chars()
    if COLUMNS[name] not in (pl.String, pl.List):
        text = text.str.normalize("NFKC")  # such as full-width digits
    return pl.when(~text.str.to_lowercase().is_in([""] if name in _LITERAL else _NOTHING)).then(text).alias(name)


def _converted(cells: pl.Series, mark: str | None, places: pl.Series) -> pl.Series:
    kind = COLUMNS[cells.name]
    if kind == pl.Datetime:
        return times(cells, places)
    if kind == pl.List:
        return cells.cast(kind, strict=False) if cells.dtype.is_nested() else _lists(cells)
    if kind == pl.String:
        return cells.cast(pl.String)
    numbers = _numbers(cells, mark) if cells.dtype == pl.String else cells.cast(pl.Float64, strict=False)
    fits = {pl.Float64: numbers.is_finite(), pl.Boolean: numbers.is_in([0.0, 1.0])}.get(kind, numbers % 1 == 0)
    return pl.select(pl.when(fits).then(numbers).cast(kind, strict=False)).to_series()


def _numbers(cells: pl.Series, mark: str | None) -> pl.Series:
    text = cells.str.to_lowercase().replace(_TRUTHS).str.replace_all(_DECORATION, "")
    # A count has no fraction, so with nothing else to go by either mark before three digits groups them.
    grouping = "[.,]" if mark is None and COLUMNS[cells.name] == pl.Int64 else r"\." if mark == "," else ","
    is_grouped = text.str.contains(rf"^-?[1-9]\d{{0,2}}({grouping}\d{{3}})+([.,]\d+)?$")
    plain = pl.when(is_grouped).then(text.str.replace_all(rf"{grouping}(\d{{3}})", "$1")).otherwise(text)
    number = plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return pl.select(pl.when(cells.str.ends_with("%")).then(number / 100).otherwise(number)).to_series()


def _decimal_mark(rows: pl.DataFrame, separator: str) -> str | None:
    """For numbers such as 1,234, from the other numbers in the table."""
    names = [
        name for name, kind in rows.schema.items() if kind == pl.String and COLUMNS.get(name) in (pl.Float64, pl.Int64)
    ]
    columns = [rows[name].str.replace_all(_DECORATION, "") for name in names]
    marks = [mark for mark, pattern in _SURE_OF.items() if any(cells.str.contains(pattern).any() for cells in columns)]
    if len(marks) == 1:
        return marks[0]
    for cells in (cells for cells in columns if COLUMNS[cells.name] == pl.Float64):
        # Where commas part the values, a lone point is a decimal one.
        unsure = cells.str.contains(_EITHER) & (cells.str.contains(",") | (separator == ";"))
        if unsure.any():
            raise UsageError(
                f"the {cells.name} `{cells.filter(unsure)[0]}` in {rows[PLACE].filter(unsure)[0]} may have a decimal "
                "mark or a thousands mark.",
                "write the numbers with a decimal point, and with no thousands mark",
            )
    return None


def _lists(cells: pl.Series) -> pl.Series:
    def items(text: str) -> list[str]:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(text), list):
                return list(map(str, parsed))
        return [text]

    return cells.cast(pl.String).map_elements(items, return_dtype=pl.List(pl.String))
