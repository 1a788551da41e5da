"""Hands a build to a Prefect deployment, so that it outlives the terminal."""

from dataclasses import dataclass

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import WorkPool, WorkPoolStatus
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.workers.process import ProcessWorker

from ownbench.flows.build import build_tasks
from ownbench.flows.hosting.session import require_answer, ui_address
from ownbench.schemas.errors import UsageError
from ownbench.schemas.requests import BuildRequest
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Handover:
    flow_run_id: str
    url: str
    has_worker: bool


def hand_over(workspace: Workspace, request: BuildRequest, pool_name: str) -> Handover:
    if not get_current_settings().api.url:
        raise UsageError(
            "--detach needs a Prefect server that outlives this command, and none is set.",
            "leave `ownbench serve` running, and set PREFECT_API_URL to the address that it prints; a server from "
            "`prefect server start` is open to any web page unless it has a password (see docs/deploy.md)",
        )
    require_answer()
    with get_client(sync_client=True) as client:
        pool = _pool(client, pool_name)
        deployment = client.create_deployment(
            client.create_flow(build_tasks),
            name=f"workspace {workspace.id}",
            description=f"Builds tasks in {workspace.root}.",
            # With no colon this is an import path, so the worker runs the ownbench that it has installed.
            entrypoint=f"{build_tasks.__module__}.{build_tasks.fn.__name__}",
            work_pool_name=pool.name,
            parameters={"workspace": str(workspace.root)},
            parameter_openapi_schema=build_tasks.parameters.model_dump_for_openapi(),
            concurrency_limit=1,  # a second build waits, where the workspace's lock would refuse it
        )
        run = client.create_flow_run_from_deployment(
            deployment, parameters={"request": request.model_dump(mode="json")}
        )
    return Handover(str(run.id), f"{ui_address()}/runs/flow-run/{run.id}", pool.status is WorkPoolStatus.READY)


def _pool(client: SyncPrefectClient, name: str) -> WorkPool:
    try:
        return client.read_work_pool(name)
    except ObjectNotFound:
        template = ProcessWorker.get_default_base_job_template()
        return client.create_work_pool(WorkPoolCreate(name=name, type=ProcessWorker.type, base_job_template=template))
