"""A finished run's trials and calls, as two Parquet files, so that nothing need read its folders again."""

import contextlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from itertools import batched
from pathlib import Path

import polars as pl

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.tables import TABLES
from ownbench.warehouse.load.checks import ORIGIN, broken_rules, frame_of, types_of
from ownbench.warehouse.load.rows import trial_rows
from ownbench.warehouse.store import NEWER_FORMAT, Reader, replacing
from ownbench.warehouse.store.run_files import CALLS, FINISHED, TRIALS, WORK, is_compact, is_copy, is_expired, stamp
from ownbench.warehouse.workspace import Workspace

FORMAT = {"format_version": "1"}
# The trials come last, since that file marks the run as compact.
FILES = {"calls": CALLS, "trials": TRIALS}
FOLDERS_AT_A_TIME = 250


class UnreadableError(Exception):
    """A Parquet file is damaged, or of a newer format."""


def compact_runs(workspace: Workspace, *, afresh: bool = False) -> None:
    """A run with a bad record stays as it is, so that the load goes on naming that record."""
    with workspace.lock("load"):
        for run in Reader(workspace).runs:
            is_due = (run / FINISHED).exists() and not (is_expired(run) if afresh else is_compact(run))
            if is_due and (frames := _sound_frames(workspace, run)) and not _would_lose_trials(run, frames["trials"]):
                for table, name in FILES.items():
                    write_parquet(run / name, frames[table])


def _would_lose_trials(run: Path, trials: pl.DataFrame) -> bool:
    """Someone may have removed folders to free the disk, and then the file is all that is left of them."""
    try:
        return not set(read_parquet(run / TRIALS)["trial_id"]).issubset(trials["trial_id"])
    except UnreadableError:
        return is_compact(run) and trials.is_empty()


def _sound_frames(workspace: Workspace, run: Path) -> dict[str, pl.DataFrame] | None:
    reader = Reader(workspace)
    frames = {table: pl.DataFrame(schema=types_of(TABLES[table])) for table in FILES}
    for folders in batched(sorted(run.glob("*/")), FOLDERS_AT_A_TIME):
        for table, rows in trial_rows(reader, folders).items():
            frames[table].vstack(frame_of(TABLES[table], rows, reader.problems).drop(ORIGIN), in_place=True)
    is_broken = reader.problems or any(any(broken_rules(TABLES[table], frames[table])) for table in FILES)
    return None if is_broken else frames


def write_parquet(path: Path, frame: pl.DataFrame) -> None:
    with replacing(path) as file:
        frame.write_parquet(file, metadata=FORMAT)


def read_parquet(path: Path) -> pl.DataFrame:
    try:
        with path.open("rb") as file:
            if pl.read_parquet_metadata(file).get("format_version") != FORMAT["format_version"]:
                raise UnreadableError(NEWER_FORMAT)
        return pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        advice = "restore it" if is_expired(path.parent) else "`ownbench load --rebuild` makes it again"
        raise UnreadableError(f"it cannot be read ({error}); {advice}") from error


def compacted_frames(reader: Reader, runs: Iterable[Path]) -> dict[str, pl.DataFrame]:
    parts = {table: [pl.DataFrame(schema=types_of(TABLES[table]) | {ORIGIN: pl.String})] for table in FILES}
    for run in runs:
        for table, name in FILES.items():
            place = f"runs/{run.name}/{name}"
            try:
                frame = read_parquet(run / name)
            except UnreadableError as error:
                reader.problems[place] = str(error)
            else:
                row = pl.int_range(1, pl.len() + 1).cast(pl.String)
                parts[table].append(frame.with_columns((pl.lit(f"{place}:") + row).alias(ORIGIN)))
    # A column that a later release adds is null in an older file.
    return {table: pl.concat(frames, how="diagonal") for table, frames in parts.items()}


def spending(run: Path) -> Iterator[tuple[datetime, float]]:
    """What a budget counts for a compact run, by the first moment of each month."""
    if is_copy(run):
        return iter(())
    try:
        calls = read_parquet(run / CALLS)
    except UnreadableError as error:
        raise OwnbenchError(
            f"the month's spending is unknown, for {run / CALLS}: {error}.", "mend that file, or take off `month_usd`"
        ) from error
    counted = pl.coalesce("cost_usd", "ceiling_usd", 0).sum()
    return calls.group_by(pl.col("called_at").dt.truncate("1mo")).agg(counted).iter_rows()


def kept_files(folder: Path) -> dict[str, bytes]:
    """What is left of an attempt whose run has expired, by its path in the folder."""
    work = folder.with_name(WORK)
    return _kept_of_run(work, stamp(work)).get(folder.name, {})


@lru_cache(maxsize=8)  # a report asks for each trial of a few runs
def _kept_of_run(work: Path, _stamp: str) -> dict[str, dict[str, bytes]]:
    kept: dict[str, dict[str, bytes]] = {}
    with contextlib.suppress(UnreadableError):
        for trial_id, name, content in read_parquet(work).select("trial_id", "file", "content").iter_rows():
            kept.setdefault(trial_id, {})[name] = content
    return kept
