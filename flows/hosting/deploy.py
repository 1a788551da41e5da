"""A Prefect server, the deployments of prefect.yaml and a worker, on one machine."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.workers.base import BaseWorker
from pydantic import ValidationError

from ownbench.flows.hosting.server import prefect_server
from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.tasks.runtime.progress import reporter
from ownbench.warehouse.workspace import Workspace

POOL = "ownbench"


def schedule_of(cron: str | None, timezone: str | None) -> CronSchedule:
    usual = _nightly_schedule(_project())
    try:
        return CronSchedule(cron=cron or usual["cron"], timezone=timezone or usual["timezone"])
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("cron",):
            raise UsageError(f"`{cron}` is no schedule.", "give --cron five fields, as in '0 2 * * *'") from error
        raise UsageError(f"`{timezone}` is no time zone.", "give --timezone a name such as Europe/Paris") from error


@contextlib.contextmanager
def serving(workspace: Workspace, port: int, schedule: CronSchedule, pool_type: str) -> Iterator[str]:
    """Gives the address of the UI."""
    reporter.get().note("Starting a Prefect server.")
    with prefect_server(workspace, ui_port=port) as api, temporary_settings({PREFECT_API_URL: api}):
        _make_pool(pool_type)
        _deploy(workspace, api, schedule)
        yield api.removesuffix("/api")


def work(pool_type: str) -> None:
    """Until it is interrupted. Flows inherit this process's variables, and so its keys."""
    asyncio.run(_worker_class(pool_type)(work_pool_name=POOL, name="ownbench-serve").start())


def _worker_class(pool_type: str) -> type[BaseWorker[Any, Any, Any]]:
    if pool_type == "docker":
        from prefect_docker.worker import DockerWorker

        return DockerWorker
    from prefect.workers.process import ProcessWorker

    return ProcessWorker


def _make_pool(pool_type: str) -> None:
    with get_client(sync_client=True) as client:
        with contextlib.suppress(ObjectNotFound):
            if client.read_work_pool(POOL).type == pool_type:
                return
            client.delete_work_pool(POOL)
        template = _worker_class(pool_type).get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=POOL, type=pool_type, base_job_template=template))


def _deploy(workspace: Workspace, api: str, schedule: CronSchedule) -> None:
    project = _project()
    _nightly_schedule(project).update(cron=schedule.cron, timezone=schedule.timezone)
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
        said = " ".join((done.stdout + done.stderr).split())[-400:]
        raise OwnbenchError(f"the flows could not be deployed: {said}", "`ownbench doctor` checks the installation")


def _project() -> Any:
    return yaml.safe_load((files("ownbench.flows") / "prefect.yaml").read_text(encoding="utf-8"))


def _nightly_schedule(project: Any) -> Any:
    return next(deployment for deployment in project["deployments"] if deployment["name"] == "nightly")["schedules"][0]
