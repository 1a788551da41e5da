"""Reads what the database lacks, checks it, and writes the next generation."""

import contextlib
from collections.abc import Mapping

import duckdb
import polars as pl

from ownbench.warehouse.load import incremental
from ownbench.warehouse.load.checks import checked_frames
from ownbench.warehouse.load.compaction import compacted_frames
from ownbench.warehouse.load.database import Carried, replace_database
from ownbench.warehouse.load.imported import imported_frames
from ownbench.warehouse.load.rows import read_rows
from ownbench.warehouse.store import Reader
from ownbench.warehouse.workspace import Workspace


def reload(workspace: Workspace, code: str, source: str, *, rebuild: bool) -> None:
    """The caller holds the lock for loading."""
    stamps = incremental.run_stamps(workspace)
    carried = [] if rebuild else incremental.unchanged_runs(workspace, code, stamps)
    frames = None
    if carried and incremental.are_described(carried, partial := _frames(workspace, stamps, carried)):
        # If the earlier database cannot be used, the files are read after all.
        with contextlib.suppress(duckdb.Error):
            replace_database(workspace, partial, source, Carried(workspace.database.resolve(), carried))
            frames = partial
    if frames is None:
        replace_database(workspace, frames := _frames(workspace, stamps, []), source)
    incremental.leave_receipt(workspace, code, stamps, frames["set_aside"]["record"])


def _frames(workspace: Workspace, compact: Mapping[str, str], carried: list[str]) -> dict[str, pl.DataFrame]:
    reader = Reader(workspace)
    rows = read_rows(reader, [run for run in reader.runs if run.name not in compact])
    compacted = compacted_frames(reader, map(workspace.run_folder, sorted(compact.keys() - carried)))
    return checked_frames(rows, reader.problems, imported_frames(reader), compacted)
