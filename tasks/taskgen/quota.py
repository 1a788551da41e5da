"""Chooses candidates in rounds, until each difficulty tier has as many valid tasks as were asked for."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping

from ownbench.schemas.records import Difficulty


class DifficultyQuota[T]:
    """Takes candidates from `source` only as they are needed to fill each difficulty tier."""

    def __init__(self, wanted: Mapping[Difficulty, int], source: Iterator[T], tier_of: Callable[[T], Difficulty]):
        self._wanted, self._source, self._tier_of = Counter(wanted), source, tier_of
        self._waiting: dict[Difficulty, deque[T]] = {tier: deque() for tier in Difficulty}

    def next_round(self, found: Counter[Difficulty]) -> list[T]:
        """Returns one candidate for each task still lacking, or none once every tier is full or has run out."""
        lacking = self._wanted - found
        while any(len(self._waiting[tier]) < count for tier, count in lacking.items()):
            if (item := next(self._source, None)) is None:
                break
            self._waiting[self._tier_of(item)].append(item)
        return [self._waiting[tier].popleft() for tier in lacking.elements() if self._waiting[tier]]

    def passed_over(self) -> list[T]:
        """Returns the candidates that were read from the source and never needed."""
        return [item for waiting in self._waiting.values() for item in waiting]
