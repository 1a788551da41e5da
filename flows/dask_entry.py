"""What a Dask worker is asked to run. The scheduler imports this too, so it stays light."""

import asyncio

import distributed


def ownbench_errand(channel: str) -> None:
    from ownbench.tasks.cluster.worker import attend

    asyncio.run(attend(channel, distributed.get_worker()))
