"""Computes statistics for unfinished runs: which configs a race can drop, and the gap that a run can detect."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache

import duckdb

from ownbench.warehouse import read_sql

RACE_ERROR_RATE = 0.05
# The variance of the difference between two configs on a task has two parts. Repeats reduce the trial's part, and
# leave the task's. Both values are means over Terminal-Bench 2.0's public trials.
TRIAL_VARIANCE, TASK_VARIANCE = 0.15, 0.11
_Z_FOR_80_PERCENT_POWER = 0.8416

type Scores = Mapping[str, Mapping[str, Sequence[int]]]
"""The score of each repeat, by config and then by task."""


@cache
def _statistics_database() -> duckdb.DuckDBPyConnection:
    """Returns an in-memory database that has the warehouse's statistical macros and no tables."""
    database = duckdb.connect(config={"threads": 1})
    for name in ("statistics", "distributions", "comparisons", "race"):
        database.execute(read_sql(name))
    return database


def beaten(scores: Scores, *, entrants: int, looks: int) -> dict[str, str]:
    """Maps each config that is clearly behind in a race to the config that beat it.

    `looks` is the number of rounds after which the race tests. The error rate is divided among all looks and all
    rivals, so the best config is dropped at most that often.
    """
    common = set.intersection(*map(set, scores.values())) if scores else set()
    rates = [
        {"config_id": config, "task_id": task, "p": sum(tasks[task]) / len(tasks[task]), "k": len(tasks[task])}
        for config, tasks in scores.items()
        for task in common
    ]
    threshold = RACE_ERROR_RATE / looks / (entrants - 1)
    cursor = _statistics_database().cursor()
    return dict(cursor.execute(read_sql("queries/beaten_configs"), [json.dumps(rates), threshold]).fetchall())


def detectable_gap(tasks: int, k: int) -> float | None:
    """Returns the smallest true gap in accuracy that a comparison finds four times in five, if there is one."""
    ((t_95,),) = _statistics_database().cursor().execute("SELECT t_95(?)", [tasks - 1]).fetchall()
    gap = t_95 and (t_95 + _Z_FOR_80_PERCENT_POWER) * math.sqrt((TASK_VARIANCE + TRIAL_VARIANCE / k) / tasks)
    return gap if gap and gap <= 1 else None
