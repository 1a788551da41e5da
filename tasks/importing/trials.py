"""Completes imported rows to trials, and keeps those that are new."""

import hashlib

import polars as pl

from ownbench.schemas.records import BASELINES, Outcome
from ownbench.schemas.tables import DIGEST, Trials
from ownbench.tasks.importing.report import PLACE, Report
from ownbench.warehouse import query
from ownbench.warehouse.checks import broken_rules
from ownbench.warehouse.database import ArrowStream
from ownbench.warehouse.imported import COLUMNS, keep_import, types_of
from ownbench.warehouse.load import load
from ownbench.warehouse.workspace import Workspace

_CONFIG = ["name", "harness", "harness_version", "model", "effort", "sandbox", "setup_digest"]
_SERIES = ["run_id", "config_id", "task_id", "task_digest"]
_ATTEMPT = [*_SERIES, "repeat", "attempt"]
# Not the time, whose spelling and precision vary from one way of saving a table to another.
_FACTS = ["config_id", "task_id", "task_digest", "outcome", "reward", "error", "repeat", "attempt"]


def import_trials(workspace: Workspace, rows: pl.DataFrame, source: str, report: Report) -> None:
    rows = pl.concat([pl.DataFrame(schema=COLUMNS), rows], how="diagonal")
    rows = _with_identities(_with_cache_in_input(_with_outcomes(rows, report), report))
    known = _known_trials(workspace)
    is_known = rows["trial_id"].is_in(known["trial_id"].implode())
    report.already_there = int(is_known.sum())
    rows = _numbered(rows.filter(~is_known), known)
    rows = _sound(rows, known, report)
    report.imported = rows.height
    if rows.height:
        keep_import(workspace, rows, source.encode(errors="replace").decode())
        load(workspace)
        runs = rows["run_id"].unique(maintain_order=True)
        report.notes.append(f"They are in {len(runs)} run(s): {', '.join(runs[:5])}{', ...' * (len(runs) > 5)}.")


def _with_outcomes(rows: pl.DataFrame, report: Report) -> pl.DataFrame:
    reward, error, given = pl.col("reward"), pl.col("error"), pl.col("outcome").str.to_lowercase()
    rows = report.without(
        rows,
        pl.coalesce(
            *(pl.when(pl.col(name).is_null()).then(pl.lit(f"it has no {name}")) for name in ("name", "task_id")),
            pl.when(pl.all_horizontal(reward.is_null(), error.is_null(), given.is_null())).then(
                pl.lit("it has no reward, and no error")
            ),
        ),
    )
    if partial := rows.filter(reward.is_between(0, 1, closed="none")).height:
        report.notes.append(f"{partial:,} reward(s) lie between 0 and 1. Only 1 is a pass.")
    derived = (
        pl.when(reward.is_null())
        .then(pl.lit(Outcome.ENV_ERROR.value))
        .when(reward == 1)
        .then(pl.lit(Outcome.PASS.value))
        .when(error.str.contains("AgentTimeout"))
        .then(pl.lit(Outcome.TIMEOUT.value))
        .otherwise(pl.lit(Outcome.FAIL.value))
    )
    return rows.with_columns(outcome=pl.coalesce(given, derived), hack_evidence=pl.col("hack_evidence").fill_null([]))


def _with_cache_in_input(rows: pl.DataFrame, report: Report) -> pl.DataFrame:
    given, cached = pl.col("input_tokens"), pl.col("cached_tokens")
    if apart := rows.filter(cached > given).height:
        report.notes.append(f"{apart:,} row(s) count more cached tokens than input, so there the two are added.")
    return rows.with_columns(
        input_tokens=pl.when(cached > given).then(given + cached).otherwise(given),
        cached_tokens=pl.when(given.is_not_null()).then(cached),
    )


def _with_identities(rows: pl.DataFrame) -> pl.DataFrame:
    """Each comes from the content alone, so that a second import finds its trials there."""
    rows = rows.with_columns(pl.col("harness", "harness_version", "sandbox").fill_null("unknown"))
    is_digest = pl.col("task_digest").str.contains(DIGEST)
    rows = rows.with_columns(
        pl.col("config_id").fill_null(_hashed(rows, _CONFIG).str.head(12)),
        pl.when(is_digest)
        .then("task_digest")
        .otherwise(_hashed(rows, ["task_id", "task_digest"]))
        .alias("task_digest"),
        pl.col("is_baseline").fill_null(pl.col("harness").is_in(BASELINES) | pl.col("name").is_in(BASELINES)),
    )
    # A table with no runs is one run. So a corrected or longer table is a later run, and is not added to the first.
    content = rows.select(_text([*_FACTS, "cost_usd"]).sort().str.join("\n")).item()
    rows = rows.with_columns(pl.col("run_id").fill_null(f"import-{_sha256(content)[:10]}"))
    alike = pl.int_range(1, pl.len() + 1).over("run_id", *_FACTS)
    return rows.with_columns(
        pl.col("trial_id").fill_null(pl.format("{}-{}", _hashed(rows, ["run_id", *_FACTS]).str.head(16), alike))
    )


def _text(columns: list[str]) -> pl.Expr:
    return pl.concat_str((pl.col(name).cast(pl.String).fill_null("") for name in columns), separator="\x1f")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _hashed(rows: pl.DataFrame, columns: list[str]) -> pl.Series:
    texts = rows.select(_text(columns)).to_series()
    distinct = texts.unique()
    return texts.replace_strict(
        distinct, pl.Series([_sha256(text) for text in distinct], dtype=pl.String), return_dtype=pl.String
    )


def _known_trials(workspace: Workspace) -> pl.DataFrame:
    columns = ", ".join(f'"{name}"' for name in ["trial_id", *_ATTEMPT, "outcome"])
    with query.connect(workspace) as database:
        known = database.sql(f"SELECT {columns}, imported_at IS NULL AS is_own FROM trials JOIN runs USING (run_id)")
        return pl.DataFrame(ArrowStream(known))


def _numbered(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Repeats that the table does not number follow those that are there. Ones that it counts from 0 start at 1."""
    rows = rows.with_columns(pl.col(name) + (rows[name].min() == 0) for name in ("repeat", "attempt"))
    taken = pl.concat([known.select(*_SERIES, "repeat"), rows.select(*_SERIES, "repeat").drop_nulls()])
    rows = rows.join(taken.group_by(_SERIES).agg(last=pl.max("repeat")), on=_SERIES, how="left", maintain_order="left")
    following = pl.col("last").fill_null(0) + pl.col("repeat").is_null().cum_sum().over(_SERIES)
    rows = rows.with_columns(pl.col("repeat").fill_null(following)).drop("last")
    return rows.with_columns(pl.col("attempt").fill_null(pl.int_range(1, pl.len() + 1).over(*_SERIES, "repeat")))


def _sound(rows: pl.DataFrame, known: pl.DataFrame, report: Report) -> pl.DataFrame:
    """Less the rows that would break a rule of the warehouse, by themselves or beside what is there."""
    scored = known.filter(pl.col("outcome").is_in([outcome.value for outcome in Outcome if outcome.is_scored]))
    repeat = [*_SERIES, "repeat"]
    problem = (
        pl.when(pl.col("run_id").is_in(known.filter("is_own")["run_id"].unique().implode()))
        .then(pl.lit("its run_id is that of a run of this workspace"))
        .when(
            _text(_ATTEMPT).is_in(known.select(_text(_ATTEMPT)).to_series().implode())
            | _text(repeat).is_in(scored.select(_text(repeat)).to_series().implode())
        )
        .then(pl.lit("its run already has that repeat, with other values"))
        .when(_text(_CONFIG) != _text(_CONFIG).first().over("config_id"))
        .then(pl.lit("an earlier row describes its config_id otherwise"))
    )
    rows = report.without(rows, problem)
    broken = dict(reversed(list(broken_rules(Trials, rows.select(*types_of(Trials))))))
    report.unreadable += [f"{rows[PLACE][index]}: {broken[index]}" for index in sorted(broken)]
    return rows.filter(~pl.int_range(pl.len()).is_in(list(broken)))
