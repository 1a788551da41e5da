"""What a Dask worker is asked to run. The scheduler imports this too, so it stays light."""

import asyncio

import distributed


def ownbench_request(channel: str) -> None:
    from ownbench.tasks.cluster.worker import handle_request

    asyncio.run(handle_request(channel, distributed.get_worker()))
