"""Turns imported rows into complete trials, and stores the new ones."""

import polars as pl

from ownbench.schemas.records import Outcome
from ownbench.schemas.tables import Trials
from ownbench.tasks.importing.ids import HAS_OWN_ID, SERIES, assign_ids, joined
from ownbench.tasks.importing.report import LOCATION, ImportReport
from ownbench.tasks.importing.spellings import unify_spellings
from ownbench.tasks.runtime.text import without_surrogates
from ownbench.warehouse import query
from ownbench.warehouse.analysis.format import counted, some
from ownbench.warehouse.analysis.scope import Scope
from ownbench.warehouse.load.checks import broken_rules, types_of
from ownbench.warehouse.load.database import ArrowStream
from ownbench.warehouse.load.imported import COLUMNS, keep_import
from ownbench.warehouse.workspace import Workspace

_ATTEMPT = [*SERIES, "repeat", "attempt"]
_REWARD_OF = {Outcome.PASS.value: 1.0, Outcome.FAIL.value: 0.0, Outcome.TIMEOUT.value: 0.0}


def import_trials(workspace: Workspace, rows: pl.DataFrame, source: str, report: ImportReport) -> None:
    """Completes the rows, stores those that are new and valid, and describes the result in `report`."""
    rows = pl.concat([pl.DataFrame(schema=COLUMNS), rows], how="diagonal")
    rows = _with_cache_in_input(_with_outcomes(rows, report), report)
    # Some tools count from 0.
    rows = rows.with_columns(pl.col(name) + (rows[name].min() == 0) for name in ("repeat", "attempt"))
    known, configs = _stored_trials_and_configs(workspace)
    rows = unify_spellings(rows, known, configs, report)
    rows = _drop_known(assign_ids(rows, known, configs), known, report)
    rows = _drop_invalid(_number_repeats(rows, known), known, report)
    report.imported = rows.height
    if rows.height:
        record = keep_import(workspace, rows, without_surrogates(source))
        runs = rows["run_id"].unique(maintain_order=True)
        report.notes.append(f"The import added to {counted(len(runs), 'run')}: {some(runs.to_list(), 5)}.")
        report.notes.append(f"To undo this import, remove {record}.")
        with query.connect(workspace) as database:
            report.warnings += Scope.of(database).cautions()
            if query.rows(database, "FROM leaderboard WHERE NOT on_common_tasks AND tasks > 0 LIMIT 1"):
                report.warnings.append(
                    "the configs now have no task in common, so `results` ranks them only with --run."
                )


def _with_outcomes(rows: pl.DataFrame, report: ImportReport) -> pl.DataFrame:
    """Derives each row's outcome from its reward and error, unless the table gives one that agrees with them."""
    reward, error, given = pl.col("reward"), pl.col("error"), pl.col("outcome")
    rows = report.drop_rows(
        rows,
        pl.coalesce(
            *(pl.when(pl.col(name).is_null()).then(pl.lit(f"it has no {name}")) for name in ("name", "task_id")),
            pl.when(pl.all_horizontal(reward.is_null(), error.is_null(), given.is_null())).then(
                pl.lit("it has no reward, and no error")
            ),
        ),
    )
    if partial := rows.filter(reward.is_between(0, 1, closed="none")).height:
        report.notes.append(f"{counted(partial, 'reward is', 'rewards are')} between 0 and 1. Only 1 is a pass.")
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
    report.add_bad_cells(rows["outcome"], rows[LOCATION], rows.select(contradicts).to_series())
    return rows.with_columns(
        outcome=pl.when(contradicts).then(derived).otherwise(pl.coalesce(given, derived)),
        reward=reward.fill_null(given.replace_strict(_REWARD_OF, default=None, return_dtype=pl.Float64)),
        error=error.fill_null(pl.when(given == Outcome.ENV_ERROR).then(pl.lit("the table gives no cause"))),
        hack_evidence=pl.col("hack_evidence").fill_null([]),
    )


def _with_cache_in_input(rows: pl.DataFrame, report: ImportReport) -> pl.DataFrame:
    """Adds the cached tokens to the input tokens where the table evidently counts them separately."""
    given, cached = pl.col("input_tokens"), pl.col("cached_tokens")
    if apart := rows.filter(cached > given).height:
        report.notes.append(f"In {counted(apart, 'row')}, cached tokens exceed input tokens, so the two were added.")
    return rows.with_columns(
        input_tokens=pl.when(cached > given).then(given + cached).otherwise(given),
        cached_tokens=pl.when(given.is_not_null()).then(cached),
    )


def _stored_trials_and_configs(workspace: Workspace) -> tuple[pl.DataFrame, pl.DataFrame]:
    columns = ", ".join(f'"{name}"' for name in ["trial_id", *_ATTEMPT, "outcome"])
    trials = f"SELECT {columns}, imported_at IS NULL AS is_own FROM trials JOIN runs USING (run_id)"
    with query.connect(workspace) as database:
        return pl.DataFrame(ArrowStream(database.sql(trials))), pl.DataFrame(ArrowStream(database.sql("FROM configs")))


def _drop_known(rows: pl.DataFrame, known: pl.DataFrame, report: ImportReport) -> pl.DataFrame:
    """Drops the rows that are already stored, and reports those that contradict a stored row.

    Such a correction is refused, since it would be lost or else counted beside the row that it corrects.
    """
    stored = known.select("trial_id", "is_own", was="outcome")
    rows = rows.join(stored, on="trial_id", how="left", maintain_order="left")
    absent = known.join(rows, on="trial_id", how="anti").select(joined(SERIES)).to_series()
    is_new, is_unnumbered = pl.col("was").is_null(), pl.col("repeat").is_null() & ~pl.col(HAS_OWN_ID)
    differs = (~pl.col("is_own") & (pl.col("was") != pl.col("outcome"))) | (
        is_new & is_unnumbered & joined(SERIES).is_in(absent.implode())
    )
    problem = "its run holds another result for that task; give it a new run_id, or undo the earlier import"
    rows = report.drop_rows(rows, pl.when(differs).then(pl.lit(problem)))
    report.already_there = rows.filter(~is_new).height
    return rows.filter(is_new)


def _number_repeats(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Numbers the repeats and attempts that the table does not. New repeats follow the existing ones."""
    taken = pl.concat([known.select(*SERIES, "repeat"), rows.select(*SERIES, "repeat").drop_nulls()])
    rows = rows.join(taken.group_by(SERIES).agg(last=pl.max("repeat")), on=SERIES, how="left", maintain_order="left")
    following = pl.col("last").fill_null(0) + pl.col("repeat").is_null().cum_sum().over(SERIES)
    rows = rows.with_columns(pl.col("repeat").fill_null(following)).drop("last")
    return rows.with_columns(pl.col("attempt").fill_null(pl.int_range(1, pl.len() + 1).over(*SERIES, "repeat")))


def _drop_invalid(rows: pl.DataFrame, known: pl.DataFrame, report: ImportReport) -> pl.DataFrame:
    """Reports and drops the rows that would break a rule of the warehouse, alone or together with stored rows."""
    scored = known.filter(pl.col("outcome").is_in([outcome.value for outcome in Outcome if outcome.is_scored]))
    repeat = [*SERIES, "repeat"]
    problem = (
        pl.when(pl.col("run_id").is_in(known.filter("is_own")["run_id"].unique().implode()))
        .then(pl.lit("its run_id belongs to a run that was made in this workspace"))
        .when(
            joined(_ATTEMPT).is_in(known.select(joined(_ATTEMPT)).to_series().implode())
            | joined(repeat).is_in(scored.select(joined(repeat)).to_series().implode())
        )
        .then(pl.lit("its run already has that repeat, with other values"))
    )
    rows = report.drop_rows(rows, problem)
    broken = dict(reversed(list(broken_rules(Trials, rows.select(*types_of(Trials))))))
    report.unreadable += [f"{rows[LOCATION][index]}: {broken[index]}" for index in sorted(broken)]
    return rows.filter(~pl.int_range(pl.len()).is_in(list(broken)))
