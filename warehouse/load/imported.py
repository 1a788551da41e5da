"""Stores and reads imported trials. Each import is one Parquet file with the columns of `trials` and `configs`."""

import uuid
from pathlib import Path

import polars as pl

from ownbench.schemas.records import Import
from ownbench.schemas.tables import Configs, Runs, Trials
from ownbench.warehouse import store
from ownbench.warehouse.load.checks import ORIGIN, types_of
from ownbench.warehouse.workspace import Workspace

COLUMNS = types_of(Trials) | types_of(Configs)


def keep_import(workspace: Workspace, trials: pl.DataFrame, source: str) -> Path:
    """Stores imported trials. The record is written last, so an interrupted import has no effect."""
    record = Import(source=source, file=f"records/imports/{uuid.uuid4().hex[:12]}.parquet")
    (workspace.root / record.file).parent.mkdir(parents=True, exist_ok=True)
    trials.select(*COLUMNS).write_parquet(workspace.root / record.file)
    return store.write(workspace, record)


def imported_frames(reader: store.Reader) -> dict[str, pl.DataFrame]:
    """Reads every import, and returns the rows that they add to `trials`, `configs` and `runs`."""
    parts = []
    for path, record in reader.read(Import).items():
        try:
            part = pl.read_parquet(reader.workspace.root / record.file)
            # A column that a later release adds is null in an older file.
            part = pl.concat([pl.DataFrame(schema=COLUMNS), part], how="diagonal").select(*COLUMNS)
        except (OSError, pl.exceptions.PolarsError) as error:
            reader.problems[path] = f"{record.file} cannot be read: {error}"
        else:
            parts.append(part.with_columns(pl.lit(path).alias(ORIGIN), imported_at=pl.lit(record.recorded_at)))
    if not parts:
        return {}
    trials = pl.concat(parts)
    return {
        "trials": trials.select(*types_of(Trials), ORIGIN),
        "configs": trials.unique("config_id", keep="first").select(*types_of(Configs), ORIGIN),
        "runs": _runs(trials),
    }


def _runs(trials: pl.DataFrame) -> pl.DataFrame:
    times = pl.col("started_at").fill_null(pl.col("imported_at"))
    runs = trials.group_by("run_id").agg(
        pl.col(ORIGIN).first(),
        pl.col("imported_at").max(),
        started_at=times.min(),
        finished_at=times.max(),
        k=pl.col("repeat").max(),
        config_ids=pl.col("config_id").unique().sort(),
        task_digests=pl.col("task_digest").unique().sort(),
    )
    lists = (name for name, kind in types_of(Runs).items() if kind == pl.List and name not in runs)
    return runs.with_columns(pl.lit([], pl.List(pl.String)).alias(name) for name in lists)
