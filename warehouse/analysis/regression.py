"""Tonight against a baseline, task by task: Cochran, Mantel and Haenszel's test. docs/nightly.md gives the method."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean

# Above this the normal curve fits, and the exact sum would be slow.
MAX_EXACT_VARIANCE = 100

type Stratum = tuple[Sequence[float], Sequence[float]]
"""One task's values, tonight and in the baseline."""


def means(strata: Sequence[Stratum]) -> tuple[float, float]:
    """Tonight's and the baseline's, with each task weighing the same."""
    return fmean(fmean(tonight) for tonight, _ in strata), fmean(fmean(baseline) for _, baseline in strata)


def cmh_p_value(strata: Sequence[Stratum]) -> float | None:
    """That tonight's values are this high by luck alone. None if all of each task's are equal, as the oracle's are."""
    excess, variance = _moments(strata)
    return NormalDist().cdf(-excess / math.sqrt(variance)) if variance > 1e-12 else None


def cmh_exact_mid_p(strata: Sequence[Stratum]) -> float | None:
    """The same for values of 0 and 1, as an exact mid-p.

    By the normal curve, a single failure of a config that hardly ever fails would be an alarm.
    """
    varying = [(tonight, baseline) for tonight, baseline in strata if len({*tonight, *baseline}) > 1]
    if not varying or _moments(varying)[1] > MAX_EXACT_VARIANCE:
        return cmh_p_value(varying)
    chances = {0: 1.0}
    for tonight, baseline in varying:
        own = _hypergeometric(len(tonight), len(baseline), round(sum(tonight) + sum(baseline)))
        summed: dict[int, float] = {}
        for count, chance in chances.items():
            for more, own_chance in own.items():
                summed[count + more] = summed.get(count + more, 0) + chance * own_chance
        chances = summed
    seen = round(sum(sum(tonight) for tonight, _ in varying))
    return min(1, chances[seen] / 2 + sum(chance for count, chance in chances.items() if count > seen))


def holm(chances: Mapping[str, float | None]) -> dict[str, float]:
    """Corrected for how many configs were tested. One that could not have raised an alarm is not counted."""
    ranked = sorted((chance, name) for name, chance in chances.items() if chance is not None)
    corrected, highest = dict.fromkeys(chances, 1.0), 0.0
    for place, (chance, name) in enumerate(ranked):
        corrected[name] = highest = max(highest, min(1, chance * (len(ranked) - place)))
    return corrected


def _moments(strata: Sequence[Stratum]) -> tuple[float, float]:
    """How far tonight's sum lies above its mean, and its variance, if each task's values were dealt out at random."""
    excess = variance = 0.0
    for tonight, baseline in strata:
        values = [*tonight, *baseline]
        mean, size = fmean(values), len(values)
        excess += sum(tonight) - len(tonight) * mean
        variance += len(tonight) * len(baseline) / (size * (size - 1)) * sum((value - mean) ** 2 for value in values)
    return excess, variance


def _hypergeometric(tonight: int, baseline: int, ones: int) -> dict[int, float]:
    ways = math.comb(tonight + baseline, ones)
    counts = range(max(0, ones - baseline), min(tonight, ones) + 1)
    return {count: math.comb(tonight, count) * math.comb(baseline, ones - count) / ways for count in counts}
