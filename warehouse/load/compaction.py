"""Compacts a finished run's trials and calls into two Parquet files, so that its folders need not be read again."""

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


def compact_runs(workspace: Workspace, *, rebuild: bool = False) -> None:
    """Compacts each finished run that is not compact yet or, with `rebuild`, each one that has not expired.

    A run with a bad record is skipped, so that each load keeps reporting that record.
    """
    with workspace.lock("load"):
        for run in Reader(workspace).runs:
            is_due = (run / FINISHED).exists() and not (is_expired(run) if rebuild else is_compact(run))
            if is_due and (frames := _valid_frames(workspace, run)) and not _would_lose_trials(run, frames["trials"]):
                for table, name in FILES.items():
                    write_parquet(run / name, frames[table])


def _would_lose_trials(run: Path, trials: pl.DataFrame) -> bool:
    """Says whether the existing Parquet file holds trials whose folders are gone, as when a user freed disk space."""
    try:
        return not set(read_parquet(run / TRIALS)["trial_id"]).issubset(trials["trial_id"])
    except UnreadableError:
        return is_compact(run) and trials.is_empty()


def _valid_frames(workspace: Workspace, run: Path) -> dict[str, pl.DataFrame] | None:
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
        advice = (
            "restore it from a backup" if is_expired(path.parent) else "run `ownbench load --rebuild` to recreate it"
        )
        raise UnreadableError(f"it cannot be read ({error}); {advice}") from error


def compacted_frames(reader: Reader, runs: Iterable[Path]) -> dict[str, pl.DataFrame]:
    """Reads the trials and calls of compacted runs, and adds any unreadable file to the reader's problems."""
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
    """Returns the spending that a budget counts for a compacted run, as pairs of a month's start and an amount."""
    if is_copy(run):
        return iter(())
    try:
        calls = read_parquet(run / CALLS)
    except UnreadableError as error:
        raise OwnbenchError(
            f"the month's spending is unknown because of {run / CALLS}: {error}.",
            "repair that file, or remove `month_usd` from [budget]",
        ) from error
    counted = pl.coalesce("cost_usd", "ceiling_usd", 0).sum()
    return calls.group_by(pl.col("called_at").dt.truncate("1mo")).agg(counted).iter_rows()


def kept_files(folder: Path) -> dict[str, bytes]:
    """Returns the files that were kept from an attempt after its run expired, by their path in its folder."""
    work = folder.with_name(WORK)
    return _kept_of_run(work, stamp(work)).get(folder.name, {})


@lru_cache(maxsize=8)  # a report asks for each trial of a few runs
def _kept_of_run(work: Path, _stamp: str) -> dict[str, dict[str, bytes]]:
    kept: dict[str, dict[str, bytes]] = {}
    with contextlib.suppress(UnreadableError):
        for trial_id, name, content in read_parquet(work).select("trial_id", "file", "content").iter_rows():
            kept.setdefault(trial_id, {})[name] = content
    return kept
