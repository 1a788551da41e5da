"""Removes the transcripts and images that are older than a period. Results stay."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from ownbench.schemas.records import Manifest, RunEnd, Trial, now
from ownbench.tasks.task_folder import BUNDLE, KEPT_LEFT_OUT, KEPT_PATCH, TEST_RESULTS, TaskFolder
from ownbench.warehouse.load.compaction import UnreadableError, compact_runs, read_parquet, write_parquet
from ownbench.warehouse.store import Reader
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.run_files import CALLS, TRIAL_RECORD, TRIALS, WORK, is_compact, is_expired
from ownbench.warehouse.workspace import Workspace

KEPT = (KEPT_PATCH, KEPT_LEFT_OUT, TEST_RESULTS, "remote/refs.txt", "remote/reflog.txt")
TRANSCRIPTS = ("agent", "witness.json")


@dataclass(frozen=True)
class Expired:
    attempts: int = 0
    bytes: int = 0


def cutoff(days: int) -> datetime:
    return now() - timedelta(days=days)


def expire_transcripts(workspace: Workspace, before: datetime) -> Expired:
    """The caller holds the workspace's lock."""
    compact_runs(workspace)
    reader, attempts, size = Reader(workspace), 0, 0
    ends = {end.run_id: end.finished_at for end in reader.read(RunEnd).values()}
    with workspace.lock("load"):
        for run in workspace.run_folders():
            if ends.get(run.name, now()) < before and _has_sound_copy(run):
                doomed = list(filter(None, map(_needless_parts, _keep_work(run))))
            else:
                doomed = [] if is_compact(run) else list(_old_transcripts(reader, run, before))
            attempts += len(doomed)
            size += sum(_remove(path) for paths in doomed for path in paths)
    return Expired(attempts, size)


def _has_sound_copy(run: Path) -> bool:
    try:
        return any(run.glob("*/")) and all(read_parquet(run / name) is not None for name in (TRIALS, CALLS))
    except UnreadableError:
        return False


def _keep_work(run: Path) -> list[Path]:
    """Gives the attempts' folders, which are then not needed."""
    folders = sorted(run.glob("*/"))
    if not is_expired(run):
        files = ((folder, name) for folder in folders for name in KEPT if (folder / name).is_file())
        rows = [(folder.name, name, (folder / name).read_bytes()) for folder, name in files]
        schema = {"trial_id": pl.String, "file": pl.String, "content": pl.Binary}
        write_parquet(run / WORK, pl.DataFrame(rows, schema=schema, orient="row"))
    return folders


def _needless_parts(folder: Path) -> list[Path]:
    """A shadow push that still waits needs its bundle, and the record beside it."""
    return _transcripts_in(folder) if (folder / BUNDLE).exists() else [folder]


def _transcripts_in(folder: Path) -> list[Path]:
    return [path for name in TRANSCRIPTS if (path := folder / name).exists()]


def _old_transcripts(reader: Reader, run: Path, before: datetime) -> Iterator[list[Path]]:
    """A run that is unfinished, or has a bad record, still needs its folders."""
    for record in run.glob(f"*/{TRIAL_RECORD}"):
        found = _transcripts_in(record.parent)
        if found and (trial := reader.read_file(Trial, record)) and trial.started_at < before:
            yield found


def _remove(path: Path) -> int:
    size = sum(file.lstat().st_size for file in (path, *path.rglob("*")))
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    return size


def environments_in_use(workspace: Workspace, since: datetime) -> list[Path]:
    """Those of the tasks that were built or run since."""
    reader = Reader(workspace)
    tasks = {task for run in reader.read(Manifest).values() if run.started_at >= since for task in run.tasks}
    tasks |= {task for (task, _), found in Catalog.read(reader).validations.items() if found.recorded_at >= since}
    return [path for task in tasks if (path := TaskFolder(workspace.task_folder(task)).environment).is_dir()]
