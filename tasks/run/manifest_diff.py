"""The conditions that a run meets, and how they differ from those of the run before."""

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from urllib.request import getproxies

import httpx

from ownbench.schemas.records import Config, Manifest, Route, SandboxKind
from ownbench.tasks.agents.resolve import ResolvedConfig
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.sandbox.docker.provider import engine, task_image
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse.workspace import Workspace

EGRESS_SECONDS = 10


def image_digests(workspace: Workspace, run: Manifest) -> dict[str, str]:
    """Builds any image that was cleaned away."""
    digests = {}
    for task in run.tasks if SandboxKind.DOCKER in run.sandboxes else ():
        try:
            tag, _ = task_image(workspace, TaskFolder(workspace.task_folder(task)).environment)
        except EnvironmentBuildError:
            continue  # its trials will say so
        digests[task.task_id] = str(engine().images.get(tag).id)
    return digests


def route_of(resolved_configs: Sequence[ResolvedConfig], egress_service: str | None) -> Route | None:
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


def changes_since(earlier: Sequence[Manifest], run: Manifest) -> tuple[str, ...]:
    """The run is set against the last one, and each config against the last run that had its name."""
    if not earlier:
        return ()
    last = earlier[-1]
    changes = [*_differences("", _facts(last), _facts(run))]
    if routed := next((manifest for manifest in reversed(earlier) if manifest.route and run.route), None):
        changes += _differences("", _route_facts(routed), _route_facts(run))
    for config in run.configs:
        namesakes = ((m, c) for m in reversed(earlier) for c in m.configs if c.name == config.name)
        if before := next(namesakes, None):
            changes += _differences(f"{config.name}'s ", _config_facts(*before), _config_facts(run, config))
    if different := {task.task_id for task in set(last.tasks) ^ set(run.tasks)}:
        changes.append(f"{len(different)} task(s) are new, changed or gone, such as {min(different)}")
    rebuilt = {task for task, image in run.images.items() if last.images.get(task, image) != image} - different
    if rebuilt:
        changes.append(f"{len(rebuilt)} image(s) were built again, such as that of {min(rebuilt)}")
    return tuple(changes)


def _facts(run: Manifest) -> dict[str, object]:
    versions = {"ownbench's version": run.ownbench_version, "Harbor's version": run.harbor_version}
    scale = {
        "k": run.k,
        "--workers": run.workers,
        "the place": "a Dask cluster" if run.on_cluster else "one machine",
        "[concurrency]": ", ".join(f"{provider} = {limit}" for provider, limit in sorted(run.concurrency.items())),
    }
    return versions | scale | run.limits.model_dump()


def _route_facts(run: Manifest) -> dict[str, object]:
    route = run.route or Route()
    address = {"the egress address": route.egress_address} if route.egress_address else {}
    return {"the proxy": ", ".join(route.proxies), **address}


def _config_facts(run: Manifest, config: Config) -> dict[str, object]:
    facts = {name.replace("_", " "): value for name, value in config.model_dump().items()}
    seen = {
        "answering model": run.answering_models.get(config.name),
        "endpoint": run.route and run.route.endpoints.get(config.name),
    }
    return facts | {name: value for name, value in seen.items() if value}


def _differences(owner: str, before: Mapping[str, object], after: Mapping[str, object]) -> Iterator[str]:
    for name, value in after.items():
        if name in before and before[name] != value:
            old, new = ("none" if side in (None, "") else side for side in (before[name], value))
            yield f"{owner}{name} went from {old} to {new}"
