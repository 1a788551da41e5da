"""Runs a step for each item, a few at a time."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from ownbench.tasks.runtime.progress import repeating_status, reporter, time_since


async def fan_out[T, R](
    label: str,
    step: Callable[[T], Awaitable[R]],
    items: Sequence[T],
    *,
    workers: int,
    news: Callable[[R], str | None],
    may_start: Callable[[T], bool] = lambda _: True,
) -> list[R]:
    """Runs the step for each item, and reports `news` of each result. An error stops the other steps and is raised.

    `may_start` is asked about each item when its turn comes, and an item that it refuses has no result.
    """
    if not items:
        return []
    waiting, started = filter(may_start, items), time.monotonic()
    results: list[R] = []

    async def work() -> None:
        for item in waiting:
            results.append(result := await step(item))
            reporter.get().advance(news(result))

    reporter.get().begin(label, len(items))
    try:
        with repeating_status(lambda: f"{label}: {len(results)}/{len(items)} after {time_since(started)}"):
            async with asyncio.TaskGroup() as group:
                for _ in range(min(workers, len(items))):
                    group.create_task(work())
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    finally:
        reporter.get().end()
    return results
