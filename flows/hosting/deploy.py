"""Deploys the flows in prefect.yaml to a Prefect server, for `ownbench serve` and `ownbench build --detach`."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import WorkPool, WorkPoolStatus
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.workers.base import BaseWorker
from pydantic import ValidationError

from ownbench.flows.hosting.server import prefect_server
from ownbench.flows.hosting.session import require_answer, ui_address
from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.runtime.progress import reporter
from ownbench.warehouse.workspace import Workspace

POOL = "ownbench"


@dataclass(frozen=True)
class Handover:
    """Describes a build that was submitted to a Prefect server. `build --detach --json` prints these fields."""

    flow_run_id: str
    url: str
    has_worker: bool


def schedule_of(cron: str | None, timezone: str | None) -> CronSchedule:
    """Returns the nightly schedule, with the defaults from prefect.yaml for whatever is not given."""
    default = _deployment(_project(), "nightly")["schedules"][0]
    try:
        return CronSchedule(cron=cron or default["cron"], timezone=timezone or default["timezone"])
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("cron",):
            raise UsageError(f"`{cron}` is not a schedule.", "give --cron five fields, as in '0 2 * * *'") from error
        raise UsageError(f"`{timezone}` is not a time zone.", "give --timezone a name such as Europe/Paris") from error


@contextlib.contextmanager
def serving(workspace: Workspace, port: int, schedule: CronSchedule, pool_type: str) -> Iterator[str]:
    """Starts a Prefect server, deploys every flow to it, and yields the address of its UI."""
    reporter.get().note("Starting a Prefect server.")
    project = _project()
    _deployment(project, "nightly")["schedules"][0].update(cron=schedule.cron, timezone=schedule.timezone)
    with prefect_server(workspace, ui_port=port) as api, temporary_settings({PREFECT_API_URL: api}):
        _ensure_pool(POOL, pool_type)
        _deploy(workspace, project)
        yield api.removesuffix("/api")


def hand_over(workspace: Workspace, request: BuildRequest, pool_name: str) -> Handover:
    """Submits a build to a deployment on the user's Prefect server, so that it goes on after the command ends."""
    if not get_current_settings().api.url:
        raise UsageError(
            "--detach needs a Prefect server that outlives this command, and none is set.",
            "leave `ownbench serve` running, and set PREFECT_API_URL to the address that it prints; a server from "
            "`prefect server start` is open to any web page unless it has a password (see docs/guides/deploy.md)",
        )
    require_answer()
    pool, project, name = _ensure_pool(pool_name), _project(), f"workspace {workspace.id}"
    own = {"name": name, "description": f"Builds tasks in {workspace.root}.", "work_pool": {"name": pool_name}}
    _deploy(workspace, project | {"deployments": [_deployment(project, "build") | own]})
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name(f"ownbench build/{name}")
        run = client.create_flow_run_from_deployment(
            deployment.id, parameters={"request": request.model_dump(mode="json")}
        )
    return Handover(str(run.id), f"{ui_address()}/runs/flow-run/{run.id}", pool.status is WorkPoolStatus.READY)


def run_worker(pool_type: str) -> None:
    """Runs a Prefect worker until it is interrupted. Flows inherit this process's environment, with its API keys."""
    asyncio.run(_worker_class(pool_type)(work_pool_name=POOL, name="ownbench-serve").start())


def _worker_class(pool_type: str) -> type[BaseWorker[Any, Any, Any]]:
    if pool_type == "docker":
        from prefect_docker.worker import DockerWorker

        return DockerWorker
    from prefect.workers.process import ProcessWorker

    return ProcessWorker


def _ensure_pool(name: str, required_type: str | None = None) -> WorkPool:
    """Returns a work pool, creating it (as a process pool by default) if it is missing or not of the required type."""
    with get_client(sync_client=True) as client:
        with contextlib.suppress(ObjectNotFound):
            if required_type in (None, (pool := client.read_work_pool(name)).type):
                return pool
            client.delete_work_pool(name)
        worker = _worker_class(required_type or "process")
        template = worker.get_default_base_job_template()
        return client.create_work_pool(WorkPoolCreate(name=name, type=worker.type, base_job_template=template))


def _deploy(workspace: Workspace, project: Any) -> None:
    """Runs `prefect deploy` on the current server. `project` is the content of a prefect.yaml file."""
    api = str(get_current_settings().api.url)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prefect.yaml").write_text(yaml.safe_dump(project), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"],
            cwd=folder,
            env=os.environ | {"PREFECT_API_URL": api, "OWNBENCH_WORKSPACE": str(workspace.root)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        output = " ".join((done.stdout + done.stderr).split())[-400:]
        raise OwnbenchError(f"the flows could not be deployed: {output}", "check your setup with `ownbench doctor`")


def _project() -> Any:
    return yaml.safe_load((files("ownbench.flows") / "prefect.yaml").read_text(encoding="utf-8"))


def _deployment(project: Any, name: str) -> Any:
    return next(deployment for deployment in project["deployments"] if deployment["name"] == name)
