"""Statistics for a run that is yet to end: who is beaten in a race, and the gap that a run can detect."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import duckdb

RACE_ERROR_RATE = 0.05
# The variances of the difference between two configs on a task: that of one trial each, and that which no number of
# repeats removes. They are the means over Terminal-Bench 2.0's public trials.
TRIAL_VARIANCE, TASK_VARIANCE = 0.15, 0.11
_POWER_80 = 0.8416
_CELLS = '[{"config_id": "TEXT", "task_id": "TEXT", "p": "DOUBLE", "k": "BIGINT"}]'

type Scores = Mapping[str, Mapping[str, Sequence[int]]]
"""By config and task."""


@cache
def _calculator() -> duckdb.DuckDBPyConnection:
    """The warehouse's own definitions, with no tables."""
    database = duckdb.connect(config={"threads": 1})
    for name in ("statistics", "distributions", "comparisons", "race"):
        database.execute((files("ownbench.warehouse") / "sql" / f"{name}.sql").read_text(encoding="utf-8"))
    return database


def beaten(scores: Scores, *, entrants: int, looks: int) -> dict[str, str]:
    """Each config that is clearly behind, and who beat it.

    The error rate is shared out over all looks and all rivals, so the best config is dropped at most that often.
    """
    common = set.intersection(*map(set, scores.values())) if scores else set()
    cells = [
        {"config_id": config, "task_id": task, "p": sum(tasks[task]) / len(tasks[task]), "k": len(tasks[task])}
        for config, tasks in scores.items()
        for task in common
    ]
    query = (
        f"WITH cells AS (SELECT true AS is_common, unnest(from_json(?, '{_CELLS}'), recursive := true)) "
        "SELECT b_id, arg_min(a_id, a_place) FROM race_in('cells') WHERE chance < ? GROUP BY b_id"
    )
    threshold = RACE_ERROR_RATE / looks / (entrants - 1)
    return dict(_calculator().cursor().execute(query, [json.dumps(cells), threshold]).fetchall())


def detectable_gap(tasks: int, k: int) -> float | None:
    """The true gap that a comparison finds four times in five, or None if no gap is large enough."""
    ((t_95,),) = _calculator().cursor().execute("SELECT t_95(?)", [tasks - 1]).fetchall()
    gap = t_95 and (t_95 + _POWER_80) * math.sqrt((TASK_VARIANCE + TRIAL_VARIANCE / k) / tasks)
    return gap if gap and gap <= 1 else None
