"""Runs a step for each item, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from ownbench.tasks.runtime.progress import reporter


async def fan_out[T, R](
    label: str,
    step: Callable[[T], Awaitable[R]],
    items: Sequence[T],
    *,
    workers: int,
    news: Callable[[R], str | None],
) -> list[R]:
    """Runs the step for each item, and reports `news` of each result. An error stops the other steps and is raised."""
    if not items:
        return []
    waiting, results = iter(items), []

    async def work() -> None:
        for item in waiting:
            results.append(result := await step(item))
            reporter.get().advance(news(result))

    reporter.get().begin(label, len(items))
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(workers, len(items))):
                group.create_task(work())
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    finally:
        reporter.get().end()
    return results
