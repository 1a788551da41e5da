"""Lets a load take the rows of compact runs, checked already, from the database before it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

import polars as pl
from pydantic import ValidationError

from ownbench.schemas.records import Frozen
from ownbench.warehouse.load.checksum import is_intact
from ownbench.warehouse.store import Reader, write_atomically
from ownbench.warehouse.store.run_files import CALLS, MANIFEST, TRIALS, is_compact, stamp
from ownbench.warehouse.workspace import Workspace


class Receipt(Frozen):
    """Lies beside a generation of the database, and says which runs it holds whole."""

    format_version: Literal[1] = 1
    code: str
    database: str
    """A client may have written to it since."""
    runs: dict[str, str]

    @classmethod
    def of(cls, generation: Path) -> Self | None:
        try:
            return cls.model_validate_json(generation.with_suffix(".json").read_bytes())
        except (OSError, ValidationError):
            return None


def run_stamps(workspace: Workspace) -> dict[str, str]:
    compact = filter(is_compact, Reader(workspace).runs)
    return {run.name: ", ".join(stamp(run / name) for name in (MANIFEST, TRIALS, CALLS)) for run in compact}


def unchanged_runs(workspace: Workspace, code: str, stamps: Mapping[str, str]) -> list[str]:
    generation = workspace.database.resolve()
    receipt = Receipt.of(generation)
    if receipt is None or (receipt.code, receipt.database) != (code, _stamp_with_log(generation)):
        return []
    if not is_intact(generation):
        return []
    return [run_id for run_id, found in stamps.items() if receipt.runs.get(run_id) == found]


def are_described(run_ids: list[str], frames: Mapping[str, pl.DataFrame]) -> bool:
    """Whether the tables still hold those runs and all of their tasks."""
    runs = frames["runs"].filter(pl.col("run_id").is_in(run_ids))
    digests = {digest for listed in runs["task_digests"].to_list() for digest in listed}
    return len(runs) == len(run_ids) and digests.issubset(frames["tasks"]["task_digest"])


def leave_receipt(workspace: Workspace, code: str, stamps: Mapping[str, str], set_aside: pl.Series) -> None:
    flawed = {record.split("/")[1] for record in set_aside if record.startswith("runs/")}
    generation = workspace.database.resolve()
    whole = {run_id: found for run_id, found in stamps.items() if run_id not in flawed}
    receipt = Receipt(code=code, database=_stamp_with_log(generation), runs=whole)
    write_atomically(generation.with_suffix(".json"), receipt.model_dump_json())


def _stamp_with_log(generation: Path) -> str:
    return f"{stamp(generation)}, {stamp(generation.with_suffix('.duckdb.wal'))}"
