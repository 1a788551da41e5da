"""Adds up an attempt's tokens and cost from its model calls."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ownbench.schemas.records import Call
from ownbench.tasks.llm.failures import Failure

TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_CUT_OFF = (Failure.ABANDONED, Failure.UNFINISHED)


def usage_of(calls: Sequence[Call]) -> dict[str, Any]:
    """Returns the usage fields of a trial's record.

    A total is None if any part of it is unknown. A call that failed at the provider counts for the usage that it had
    reported.
    """
    billed = [call for call in calls if _may_be_billed(call)]
    is_counted = all(call.input_tokens is not None and call.error not in _CUT_OFF for call in billed)
    costs = [call.cost_usd for call in billed]
    known_usd = round(sum(filter(None, costs)), 10)
    return {
        "answering_model": _most_common(call.model for call in billed),
        "effort_sent": _most_common(call.effort for call in calls),
        "cost_usd": None if None in costs else known_usd,
        "known_cost_usd": known_usd if any(costs) or None not in costs else None,
        **{name: sum(getattr(call, name) for call in billed) if is_counted else None for name in TOKENS},
    }


def _may_be_billed(call: Call) -> bool:
    was_refused_by_the_model = call.error == Failure.PROMPT and bool(call.ceiling_usd)
    return call.error in (None, *_CUT_OFF) or was_refused_by_the_model or call.input_tokens is not None


def _most_common(values: Iterable[str | None]) -> str | None:
    return next((value for value, _ in Counter(filter(None, values)).most_common(1)), None)
