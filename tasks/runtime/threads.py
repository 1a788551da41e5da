"""Runs blocking calls without holding up the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

from ownbench.tasks.runtime.progress import cancelled

# asyncio's own pool has a thread for each core. Commands that block for minutes would fill it, and the calls
# that stop them would wait behind them.
_POOL = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="ownbench")


async def in_thread[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.get_running_loop().run_in_executor(
        _POOL, copy_context().run, partial(function, *args, **kwargs)
    )


async def in_thread_shielded[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs a blocking call in a thread. If cancelled, it waits for the call to end, so that cleanup can follow."""
    context, is_cancelled = copy_context(), threading.Event()
    context.run(cancelled.set, is_cancelled)
    call = asyncio.create_task(in_thread(function, *args, **kwargs), context=context)
    try:
        return await asyncio.shield(call)
    finally:
        is_cancelled.set()
        await asyncio.wait([call])
