"""Defines the function that Dask workers run. The scheduler imports this module too, so it imports little."""

import asyncio

import distributed


def ownbench_request(channel: str) -> None:
    """Handles one request from the coordinator, over the channel with this name."""
    from ownbench.tasks.cluster.worker import handle_request

    asyncio.run(handle_request(channel, distributed.get_worker()))
