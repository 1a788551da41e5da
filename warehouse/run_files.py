"""The files that tell how far a run's folder has come: finished, then compact, then expired."""

from pathlib import Path

MANIFEST = "manifest.json"
FINISHED = "finished.json"
TRIALS, CALLS = "trials.parquet", "calls.parquet"
WORK = "work.parquet"
"""What is kept of the attempts' folders when they expire."""

TRIAL_RECORD, JOURNAL = "trial.json", "calls.jsonl"


def is_compact(run: Path) -> bool:
    return (run / TRIALS).exists() or is_expired(run)


def is_expired(run: Path) -> bool:
    return (run / WORK).exists()


def stamp(path: Path) -> str:
    """Changes when the file does."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return "none"
    return f"{status.st_size} {status.st_mtime_ns}"
