"""Checks the statistics in seeded simulations that resample a real table of trials, such as Terminal-Bench 2.0's.

TRIALS is a Parquet file with `name`, `task_id` and `reward`. Configs with five trials of every task are used.
"""

import argparse
import json
import random
import statistics
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import duckdb

from ownbench.warehouse import read_sql
from ownbench.warehouse.analysis.power import beaten

K = 5
# Counts false winners in a batch of fifty samples. Each sample has two equal configs, tested as `compare` would.
WINNERS = """
    WITH pairs AS (
        SELECT 2 * s + (side = 'twin')::INTEGER AS config_id, task_id, rate AS p, true AS is_common
        FROM rates UNPIVOT (rate FOR side IN (p, twin)) WHERE s::INTEGER // 50 = ?
    )
    SELECT count(*) FROM comparisons_in('pairs', 0.05) WHERE a_id::INTEGER // 2 = b_id::INTEGER // 2 AND p_value < 0.05
"""
type Matrix = dict[str, dict[str, list[int]]]


def read_matrix(path: Path) -> Matrix:
    matrix: Matrix = defaultdict(lambda: defaultdict(list))
    query = "SELECT name, task_id, coalesce(reward = 1, false)::INTEGER FROM read_parquet(?) ORDER BY ALL"
    for name, task, score in duckdb.execute(query, [str(path)]).fetchall():
        matrix[name][task].append(score)
    return {name: tasks for name, tasks in matrix.items() if {len(scores) for scores in tasks.values()} == {K}}


def accuracy(tasks: dict[str, list[int]]) -> float:
    return statistics.fmean(map(statistics.fmean, tasks.values()))


def check_intervals(matrix: Matrix, chance: random.Random, samples: int) -> None:
    database = duckdb.connect()
    for name in ("statistics", "distributions", "comparisons"):
        database.execute(read_sql(name))
    print("tasks  coverage  width / Wald  winners between equals")
    for size in (10, 20, 50, 100, 200):
        rates = []
        for sample in range(samples):
            tasks = matrix[chance.choice(sorted(matrix))]
            truth, drawn = accuracy(tasks), chance.choices(list(tasks.values()), k=size)
            for task, scores in enumerate(drawn):
                p, twin = (chance.binomialvariate(K, sum(scores) / K) / K for _ in range(2))
                rates.append([sample, task, truth, p, twin])
        database.execute(
            "CREATE OR REPLACE TABLE rates AS SELECT c[1] AS s, c[2] AS task_id, c[3] AS truth, c[4] AS p, "
            "c[5] AS twin FROM (SELECT unnest(?::JSON::DOUBLE[][]) AS c)",
            [json.dumps(rates)],
        )
        ((coverage, width),) = database.execute(
            "SELECT avg((truth BETWEEN low AND high)::DOUBLE), avg(high - low) / avg(wald) FROM (SELECT truth, "
            "task_low_95(p) AS low, task_high_95(p) AS high, 2 * 1.96 * stddev(p) / sqrt(count(*)) AS wald "
            "FROM rates GROUP BY s, truth)"
        ).fetchall()
        winners = sum(database.execute(WINNERS, [batch]).fetchall()[0][0] for batch in range(samples // 50))
        print(f"{size:5}  {coverage:8.1%}  {width:12.2f}  {winners / (samples // 50 * 50):8.1%}")


def race(configs: Matrix, chance: random.Random) -> tuple[str, int]:
    """Simulates a race, and returns the winner and the total number of rounds that the configs ran."""
    racing = {name: {task: chance.sample(s, K) for task, s in tasks.items()} for name, tasks in configs.items()}
    spent = 0
    for repeat in range(1, K + 1):
        spent += len(racing)
        so_far = {name: {task: scores[:repeat] for task, scores in tasks.items()} for name, tasks in racing.items()}
        for loser in beaten(so_far, entrants=len(configs), looks=K - 1) if repeat < K else ():
            del racing[loser]
        if len(racing) == 1:
            break
    return max(racing, key=lambda name: accuracy(so_far[name])), spent


def check_race(matrix: Matrix, chance: random.Random, races: int) -> None:
    close, shares = 0, []
    for _ in range(races):
        configs = {name: matrix[name] for name in chance.sample(sorted(matrix), 8)}
        winner, rounds = race(configs, chance)
        close += accuracy(configs[winner]) >= max(map(accuracy, configs.values())) - 0.02
        shares.append(rounds / (K * len(configs)))
    print(
        f"race of 8: within 2 points of the best {close / races:.1%}, on {statistics.fmean(shares):.1%} of the trials"
    )


def print_variances(matrix: Matrix) -> None:
    """Prints the two variances from which `run --dry-run` works out the gap that a run can detect."""
    noise = 2 * statistics.fmean(statistics.variance(s) for tasks in matrix.values() for s in tasks.values())
    rates = [[sum(tasks[task]) / K for task in sorted(tasks)] for tasks in matrix.values()]
    gaps = (statistics.stdev(a - b for a, b in zip(*pair, strict=True)) ** 2 for pair in combinations(rates, 2))
    print(f"variance of a difference: {noise:.3f} for a trial, {statistics.fmean(gaps) - noise / K:.3f} for a task")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=Path)
    parser.add_argument("--samples", type=int, default=4000)
    options = parser.parse_args()
    matrix, chance = read_matrix(options.trials), random.Random(1)
    print(f"{len(matrix)} configs")
    print_variances(matrix)
    check_race(matrix, chance, options.samples // 8)
    check_intervals(matrix, chance, options.samples)


if __name__ == "__main__":
    main()
