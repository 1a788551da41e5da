"""Observes the conditions that a run's manifest records: its images, and its route to the model providers."""

import ipaddress
from collections.abc import Sequence
from urllib.request import getproxies

import httpx

from ownbench.schemas.records import Manifest, Route, SandboxKind
from ownbench.tasks.agents.resolve import ResolvedConfig
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.sandbox.docker.provider import engine, task_image
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse.workspace import Workspace

EGRESS_SECONDS = 10


def image_digests(workspace: Workspace, run: Manifest) -> dict[str, str]:
    """Returns the id of each task's Docker image, after building any image that was cleaned away."""
    digests = {}
    for task in run.tasks if SandboxKind.DOCKER in run.sandboxes else ():
        try:
            tag, _ = task_image(workspace, TaskFolder(workspace.task_folder(task)).environment)
        except EnvironmentBuildError:
            continue  # the task's trials will report the error
        digests[task.task_id] = str(engine().images.get(tag).id)
    return digests


def route_of(resolved_configs: Sequence[ResolvedConfig], egress_service: str | None) -> Route | None:
    """Returns the proxies, endpoints and egress address by which the run reaches its models, with no credentials."""
    endpoints = {c.config.name: c.upstream.endpoint for c in resolved_configs if c.upstream}
    if not endpoints:
        return None
    # What follows the last `@` holds no credential.
    proxies = {
        url.rpartition("://")[2].rpartition("@")[2]
        for kind, url in getproxies().items()
        if kind in ("http", "https", "all")
    }
    address = _egress_address(egress_service) if egress_service else None
    return Route(proxies=tuple(sorted(proxies)), endpoints=endpoints, egress_address=address)


def _egress_address(service: str) -> str | None:
    try:
        with httpx.stream("GET", service, timeout=EGRESS_SECONDS) as answer:
            return str(ipaddress.ip_address(next(answer.raise_for_status().iter_text(100), "").strip()))
    except (httpx.HTTPError, ValueError):
        reporter.get().warn(f"{service} did not answer with a bare IP address, so no egress address is recorded.")
        return None
