"""Gives imported rows the ids that they lack. Ids come from the content, so a second import finds the same trials."""

import hashlib

import polars as pl

from ownbench.schemas.records import BASELINES
from ownbench.schemas.tables import DIGEST

SERIES = ["run_id", "config_id", "task_id", "task_digest"]
HAS_OWN_ID = "_has_own_id"
_CONFIG = ["name", "harness", "harness_version", "model", "effort", "sandbox", "setup_digest"]
# The start time is left out, since its format and precision depend on how the table was saved.
_IDENTIFYING = ["config_id", "task_id", "task_digest", "outcome", "reward", "error", "repeat", "attempt"]


def assign_ids(rows: pl.DataFrame, known: pl.DataFrame, configs: pl.DataFrame) -> pl.DataFrame:
    """Fills in the config, task, run and trial ids.

    An id from the table is kept, unless it also identifies something else in the table or in the workspace.
    """
    rows = rows.with_columns(pl.col("harness", "harness_version", "sandbox").fill_null("unknown"))
    is_digest = pl.col("task_digest").str.contains(DIGEST)
    keeps_its_id = pl.col("config_id").is_not_null() & ~_is_ambiguous("config_id", _CONFIG, rows, configs)
    rows = rows.with_columns(
        pl.col("is_baseline").fill_null(pl.col("harness").is_in(BASELINES) | pl.col("name").is_in(BASELINES)),
        config_id=pl.when(keeps_its_id).then("config_id").otherwise(_hashed(rows, _CONFIG).str.head(12)),
        task_digest=pl.when(is_digest).then("task_digest").otherwise(_hashed(rows, ["task_id", "task_digest"])),
    )
    # A table without run ids is one run, named by its content. A corrected or longer table is therefore a new run.
    content = rows.select(joined([*_IDENTIFYING, "cost_usd"]).sort().str.join("\n")).item()
    rows = rows.with_columns(pl.col("run_id").fill_null(f"import-{_sha256(content)[:10]}"))
    return _assign_trial_ids(rows.with_columns(pl.col("trial_id").is_not_null().alias(HAS_OWN_ID)), known)


def _assign_trial_ids(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    key_columns = [*SERIES, "trial_id"]
    is_already_stored = joined(key_columns).is_in(known.select(joined(key_columns)).to_series().implode())
    own = (
        pl.when(is_already_stored | ~_is_ambiguous("trial_id", SERIES, rows, known))
        .then("trial_id")
        .otherwise(pl.format("{}-{}", "trial_id", _hashed(rows, SERIES).str.head(12)))
    )
    occurrence = pl.int_range(1, pl.len() + 1).over("run_id", *_IDENTIFYING)
    return rows.with_columns(
        trial_id=own.fill_null(pl.format("{}-{}", _hashed(rows, ["run_id", *_IDENTIFYING]).str.head(16), occurrence))
    )


def _is_ambiguous(key: str, meaning: list[str], *tables: pl.DataFrame) -> pl.Expr:
    """Marks the rows whose `key` appears with more than one combination of the `meaning` columns."""
    uses = pl.concat(table.filter(pl.col(key).is_not_null()).select(key, *meaning) for table in tables).unique()[key]
    return pl.col(key).is_in(uses.filter(uses.is_duplicated()).implode())


def joined(columns: list[str]) -> pl.Expr:
    """Joins the values of several columns into one string, for use as a key."""
    return pl.concat_str((pl.col(name).cast(pl.String).fill_null("") for name in columns), separator="\x1f")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _hashed(rows: pl.DataFrame, columns: list[str]) -> pl.Series:
    texts = rows.select(joined(columns)).to_series()
    distinct = texts.unique()
    return texts.replace_strict(
        distinct, pl.Series([_sha256(text) for text in distinct], dtype=pl.String), return_dtype=pl.String
    )
