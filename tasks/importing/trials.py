"""Completes imported rows to trials, and keeps those that are new."""

import polars as pl

from ownbench.schemas.records import Outcome
from ownbench.schemas.tables import Trials
from ownbench.tasks.importing.ids import HAS_OWN_ID, SERIES, joined, with_identities
from ownbench.tasks.importing.report import PLACE, ImportReport
from ownbench.tasks.importing.spellings import with_one_spelling
from ownbench.warehouse import query
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.analysis.scope import Scope
from ownbench.warehouse.load.checks import broken_rules, types_of
from ownbench.warehouse.load.database import ArrowStream
from ownbench.warehouse.load.imported import COLUMNS, keep_import
from ownbench.warehouse.workspace import Workspace

_ATTEMPT = [*SERIES, "repeat", "attempt"]
_REWARD_OF = {Outcome.PASS.value: 1.0, Outcome.FAIL.value: 0.0, Outcome.TIMEOUT.value: 0.0}


def import_trials(workspace: Workspace, rows: pl.DataFrame, source: str, report: ImportReport) -> None:
    rows = pl.concat([pl.DataFrame(schema=COLUMNS), rows], how="diagonal")
    rows = _with_cache_in_input(_with_outcomes(rows, report), report)
    # Some tools count from 0.
    rows = rows.with_columns(pl.col(name) + (rows[name].min() == 0) for name in ("repeat", "attempt"))
    known, configs = _stored(workspace)
    rows = with_one_spelling(rows, known, configs, report)
    rows = _new_among(with_identities(rows, known, configs), known, report)
    rows = _sound(_numbered(rows, known), known, report)
    report.imported = rows.height
    if rows.height:
        record = keep_import(workspace, rows, source.encode(errors="replace").decode())
        runs = rows["run_id"].unique(maintain_order=True)
        report.notes.append(
            f"They are in {counted(len(runs), 'run')}: {', '.join(runs[:5])}{', ...' * (len(runs) > 5)}."
        )
        report.notes.append(f"To undo this import, remove {record}.")
        with query.connect(workspace) as database:
            report.warnings += Scope.of(database).cautions()
            if query.rows(database, "FROM leaderboard WHERE NOT on_common_tasks AND tasks > 0 LIMIT 1"):
                report.warnings.append(
                    "the configs now have no task in common, so `results` ranks them only with --run."
                )


def _with_outcomes(rows: pl.DataFrame, report: ImportReport) -> pl.DataFrame:
    reward, error, given = pl.col("reward"), pl.col("error"), pl.col("outcome")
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
    contradicts = ((given == Outcome.PASS) & (reward < 1)) | (given.is_in(["fail", "timeout"]) & (reward == 1))
    report.name_bad_cells(rows["outcome"], rows[PLACE], rows.select(contradicts).to_series())
    return rows.with_columns(
        outcome=pl.when(contradicts).then(derived).otherwise(pl.coalesce(given, derived)),
        reward=reward.fill_null(given.replace_strict(_REWARD_OF, default=None, return_dtype=pl.Float64)),
        error=error.fill_null(pl.when(given == Outcome.ENV_ERROR).then(pl.lit("the table gives no cause"))),
        hack_evidence=pl.col("hack_evidence").fill_null([]),
    )


def _with_cache_in_input(rows: pl.DataFrame, report: ImportReport) -> pl.DataFrame:
    given, cached = pl.col("input_tokens"), pl.col("cached_tokens")
    if apart := rows.filter(cached > given).height:
        report.notes.append(f"{apart:,} row(s) count more cached tokens than input, so there the two are added.")
    return rows.with_columns(
        input_tokens=pl.when(cached > given).then(given + cached).otherwise(given),
        cached_tokens=pl.when(given.is_not_null()).then(cached),
    )


def _stored(workspace: Workspace) -> tuple[pl.DataFrame, pl.DataFrame]:
    columns = ", ".join(f'"{name}"' for name in ["trial_id", *_ATTEMPT, "outcome"])
    trials = f"SELECT {columns}, imported_at IS NULL AS is_own FROM trials JOIN runs USING (run_id)"
    with query.connect(workspace) as database:
        return pl.DataFrame(ArrowStream(database.sql(trials))), pl.DataFrame(ArrowStream(database.sql("FROM configs")))


def _new_among(rows: pl.DataFrame, known: pl.DataFrame, report: ImportReport) -> pl.DataFrame:
    """A correction is refused, or it would be lost, or counted beside the row that it corrects."""
    stored = known.select("trial_id", "is_own", was="outcome")
    rows = rows.join(stored, on="trial_id", how="left", maintain_order="left")
    absent = known.join(rows, on="trial_id", how="anti").select(joined(SERIES)).to_series()
    is_new, is_unnumbered = pl.col("was").is_null(), pl.col("repeat").is_null() & ~pl.col(HAS_OWN_ID)
    differs = (~pl.col("is_own") & (pl.col("was") != pl.col("outcome"))) | (
        is_new & is_unnumbered & joined(SERIES).is_in(absent.implode())
    )
    problem = "its run holds another result for that task; give it a new run_id, or undo the earlier import"
    rows = report.without(rows, pl.when(differs).then(pl.lit(problem)))
    report.already_there = rows.filter(~is_new).height
    return rows.filter(is_new)


def _numbered(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Repeats that the table does not number follow those that are there."""
    taken = pl.concat([known.select(*SERIES, "repeat"), rows.select(*SERIES, "repeat").drop_nulls()])
    rows = rows.join(taken.group_by(SERIES).agg(last=pl.max("repeat")), on=SERIES, how="left", maintain_order="left")
    following = pl.col("last").fill_null(0) + pl.col("repeat").is_null().cum_sum().over(SERIES)
    rows = rows.with_columns(pl.col("repeat").fill_null(following)).drop("last")
    return rows.with_columns(pl.col("attempt").fill_null(pl.int_range(1, pl.len() + 1).over(*SERIES, "repeat")))


def _sound(rows: pl.DataFrame, known: pl.DataFrame, report: ImportReport) -> pl.DataFrame:
    """Less the rows that would break a rule of the warehouse, by themselves or beside what is there."""
    scored = known.filter(pl.col("outcome").is_in([outcome.value for outcome in Outcome if outcome.is_scored]))
    repeat = [*SERIES, "repeat"]
    problem = (
        pl.when(pl.col("run_id").is_in(known.filter("is_own")["run_id"].unique().implode()))
        .then(pl.lit("its run_id is that of a run of this workspace"))
        .when(
            joined(_ATTEMPT).is_in(known.select(joined(_ATTEMPT)).to_series().implode())
            | joined(repeat).is_in(scored.select(joined(repeat)).to_series().implode())
        )
        .then(pl.lit("its run already has that repeat, with other values"))
    )
    rows = report.without(rows, problem)
    broken = dict(reversed(list(broken_rules(Trials, rows.select(*types_of(Trials))))))
    report.unreadable += [f"{rows[PLACE][index]}: {broken[index]}" for index in sorted(broken)]
    return rows.filter(~pl.int_range(pl.len()).is_in(list(broken)))
