"""Connects to the Dask cluster that the settings name.

Prefect tasks stay in the flow's process, and only the work inside them goes to the cluster. A Prefect task that ran on
a worker would need a route to Prefect's server, and would send Prefect's API key through the scheduler.
"""

import contextlib
from collections.abc import AsyncIterator

from prefect_dask.task_runners import DaskTaskRunner

from ownbench.flows.dask_entry import ownbench_request
from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.settings.operations import DaskSettings
from ownbench.tasks.cluster.executor import DaskExecutor
from ownbench.tasks.runtime.threads import in_thread_shielded

CONNECT_SECONDS = 10


@contextlib.asynccontextmanager
async def connected(settings: DaskSettings) -> AsyncIterator[DaskExecutor]:
    """Yields an executor for the cluster, and disconnects afterwards."""
    stack = contextlib.ExitStack()
    try:
        yield await in_thread_shielded(_connect, settings, stack)
    finally:
        await in_thread_shielded(stack.close)


def _connect(settings: DaskSettings, stack: contextlib.ExitStack) -> DaskExecutor:
    try:
        runner = DaskTaskRunner(
            address=settings.address,
            cluster_class=settings.cluster_class,
            cluster_kwargs=settings.cluster_kwargs,
            client_kwargs={"timeout": CONNECT_SECONDS},
        )
        return DaskExecutor(stack.enter_context(runner).client, ownbench_request, settings.wait_seconds)
    except Exception as error:  # each cluster class raises its own errors
        raise SandboxUnavailableError(
            f"the Dask cluster {settings.address or settings.cluster_class} cannot be reached: {str(error)[:300]}.",
            "start the cluster, correct [dask] in ownbench.toml, or remove that table to run on this machine",
        ) from error
