"""Phrases that gates and probes share."""

from collections.abc import Iterable


def count_of(tests: Iterable[str]) -> str:
    number = len(list(tests))
    return f"{number} test{'' if number == 1 else 's'}"


def some(items: Iterable[str], shown: int = 3) -> str:
    names = sorted(items)
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")
