"""How often a night raises an alarm, in seeded simulations on a real table of trials, such as Terminal-Bench 2.0's.

TRIALS is as for statistics_check.py. A config's rate on each task is taken for the truth, and tonight and the seven
nights before are drawn from it. A drop lowers all of one config's rates by the same factor.
"""

import argparse
import random
import statistics
from pathlib import Path

from statistics_check import K, Matrix, read_matrix

from ownbench.schemas.nights import NightVerdict
from ownbench.tasks.nightly.alarms import ByTask, Series, TrialScore, detect_alarms
from ownbench.tasks.nightly.reference_window import NIGHTS

DROP = 0.1
SPOILT = 0.02
COST_SPREAD = 0.7


def drawn(rates: list[float], repeats: int, chance: random.Random) -> ByTask:
    """Costs and environment errors vary too, so that their false alarms count."""

    def attempts(rate: float) -> list[TrialScore]:
        scored = [TrialScore(chance.random() < rate, chance.lognormvariate(0, COST_SPREAD)) for _ in range(repeats)]
        return scored + [TrialScore(None)] * chance.binomialvariate(repeats, SPOILT)

    return {(str(task), ""): attempts(rate) for task, rate in enumerate(rates)}


def series(matrix: Matrix, name: str, tasks: int, drop: float, chance: random.Random) -> Series:
    rates = [0.0]
    while statistics.fmean(rates) < DROP:
        rates = chance.sample([sum(scores) / K for scores in matrix[chance.choice(sorted(matrix))].values()], tasks)
    tonight = [rate * (1 - drop / statistics.fmean(rates)) for rate in rates]
    return Series(name, name, drawn(tonight, K, chance), drawn(rates, NIGHTS * K, chance))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=Path)
    parser.add_argument("--nights", type=int, default=2000)
    options = parser.parse_args()
    matrix, chance = read_matrix(options.trials), random.Random(1)
    print("tasks  configs  quiet nights with an alarm  drops caught")
    for tasks, configs in ((20, 1), (30, 1), (30, 4), (50, 4)):
        false_alarms = caught = 0
        for _ in range(options.nights):
            quiet = [series(matrix, str(n), tasks, 0, chance) for n in range(configs)]
            false_alarms += bool(detect_alarms(quiet)[1])
            fallen = series(matrix, "fallen", tasks, DROP, chance)
            caught += detect_alarms([fallen, *quiet[1:]])[0][0].verdict is NightVerdict.REGRESSED
        print(f"{tasks:5}{configs:9}{false_alarms / options.nights:28.1%}{caught / options.nights:14.1%}")


if __name__ == "__main__":
    main()
