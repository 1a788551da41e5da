"""Reaches the Dask cluster that the settings name.

Steps stay in the flow, and only their work goes to the cluster. A step that ran there would need a route to Prefect's
server, and would carry Prefect's key through the scheduler.
"""

import contextlib
from collections.abc import AsyncIterator

from prefect_dask.task_runners import DaskTaskRunner

from ownbench.flows.dask_entry import ownbench_errand
from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.settings.operations import DaskSettings
from ownbench.tasks.cluster.executor import Cluster
from ownbench.tasks.runtime.threads import to_the_end

CONNECT_SECONDS = 10


@contextlib.asynccontextmanager
async def connected(settings: DaskSettings) -> AsyncIterator[Cluster]:
    stack = contextlib.ExitStack()
    try:
        yield await to_the_end(_connect, settings, stack)
    finally:
        await to_the_end(stack.close)


def _connect(settings: DaskSettings, stack: contextlib.ExitStack) -> Cluster:
    try:
        runner = DaskTaskRunner(
            address=settings.address,
            cluster_class=settings.cluster_class,
            cluster_kwargs=settings.cluster_kwargs,
            client_kwargs={"timeout": CONNECT_SECONDS},
        )
        return Cluster(stack.enter_context(runner).client, ownbench_errand, settings.wait_seconds)
    except Exception as error:  # each class of cluster has errors of its own
        raise SandboxUnavailableError(
            f"the Dask cluster {settings.address or settings.cluster_class} cannot be reached: {str(error)[:300]}.",
            "start it, correct [dask] in ownbench.toml, or remove that table to run on this machine",
        ) from error
