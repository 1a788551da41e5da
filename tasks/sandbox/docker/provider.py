"""The Docker engine: reaching it, naming its images, and clearing up."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, ImageNotFound

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.tasks.sandbox.docker.build import build_image, drop_missing_credential_helpers
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace

WORKSPACE_LABEL = "ownbench.workspace"
PYTHON_IMAGE = "python:3.12-slim-bookworm"
"""For ownbench's own work in containers."""
PING_SECONDS = 10


def _connect(timeout: int) -> docker.DockerClient:
    # Docker Desktop, Colima and the like are reached through a context, which `from_env` does not read.
    context = None if os.environ.get("DOCKER_HOST") else ContextAPI.get_current_context()
    if context is None or context.Name == "default":
        return docker.from_env(timeout=timeout, max_pool_size=64)
    return docker.DockerClient(context.Host, tls=context.TLSConfig, timeout=timeout, max_pool_size=64)


@cache
def engine() -> docker.DockerClient:
    return drop_missing_credential_helpers(_connect(timeout=300))


class DockerProvider:
    environment_class = "ownbench.tasks.sandbox.docker.environment:DockerEnvironment"

    def check(self) -> None:
        try:
            with contextlib.closing(_connect(PING_SECONDS)) as client:
                client.ping()
        except (DockerException, OSError) as error:
            denied = "Permission denied" in str(error)
            raise SandboxUnavailableError(
                f"the Docker engine {'refuses this user' if denied else 'does not answer'}"
                + (f" at {host}." if (host := os.environ.get("DOCKER_HOST")) else "."),
                ("add yourself to the `docker` group" if denied else "start Docker (check it with `docker info`)")
                + ", or use --sandbox local",
            ) from error

    def can_have(self, image: str) -> bool:
        if has_image(image):
            return True
        try:
            engine().images.pull(image)
        except (DockerException, OSError):
            return False
        return True

    def prepare(self, workspace: Workspace, environment: Path) -> str:
        return task_image(workspace, environment)[1]

    def sweep(self, workspace: Workspace) -> int:
        containers = engine().api.containers(all=True, filters={"label": f"{WORKSPACE_LABEL}={workspace.id}"})
        for container in containers:
            remove_container(container["Id"])
        return len(containers)


def remove_container(container_id: str) -> None:
    try:
        engine().api.remove_container(container_id, force=True, v=True)
    except APIError as error:
        if error.status_code not in (404, 409):  # gone, or already on its way
            raise


def remove_images(workspace: Workspace, except_for: Sequence[Path] = ()) -> int:
    """`except_for` are the environments whose images stay."""
    kept = [_task_tag(workspace, folder) for folder in except_for]
    kept += [_shared_tag(workspace, folder) for folder in except_for if TaskFolder(folder.parent).is_native]
    tags = [tag for image in engine().images.list(_repository(workspace)) for tag in image.tags]
    ours = [tag for tag in tags if tag.startswith(f"{_repository(workspace)}:") and not tag.startswith(tuple(kept))]
    for tag in sorted(ours, reverse=True):  # `task-` before the `dependencies-` that it is built on
        _remove_image(tag)
    _remove_untagged_layers(workspace)
    return len(ours)


def _remove_untagged_layers(workspace: Workspace) -> None:
    """Removes what this workspace's failed builds and extra stages left. Another's may belong to a running build."""
    path = _layers_file(workspace)
    ours = set(path.read_text(encoding="utf-8").split()) if path.is_file() else set()
    for image in engine().api.images(quiet=True, filters={"dangling": True}) if ours else ():
        if str(image).removeprefix("sha256:")[:12] in ours:
            with contextlib.suppress(APIError):  # gone, or another workspace has begun to build on it
                engine().api.remove_image(str(image))


def _layers_file(workspace: Workspace) -> Path:
    # With the id, so that a copy of a workspace does not take the original's layers for its own.
    return workspace.cache / f"layers-{workspace.id}.txt"


def _build(workspace: Workspace, environment: Path, tag: str, stage: str | None = None) -> str:
    return build_image(engine(), environment, tag, stage, _layers_file(workspace))


def _remove_image(tag: str) -> None:
    try:
        engine().images.remove(tag)
    except APIError as error:
        # The engine fails so if another workspace is removing a layer that the two share.
        if not error.is_server_error():
            raise
        if has_image(tag):
            engine().images.remove(tag)


def remove_volumes(workspace: Workspace) -> None:
    for volume in engine().volumes.list(filters={"label": f"{WORKSPACE_LABEL}={workspace.id}"}):
        volume.remove()


def task_image(workspace: Workspace, environment: Path) -> tuple[str, str]:
    """The tag of a task's image, which is one thin layer on a shared one, and the log of building it."""
    tag = _task_tag(workspace, environment)
    if has_image(tag):
        return tag, f"Reused the image {tag}.\n"
    if not TaskFolder(environment.parent).is_native:
        return _foreign_image(workspace, environment, tag)
    shared = _shared_tag(workspace, environment)
    log = f"Reused the image {shared}.\n"
    if not has_image(shared):
        # One at a time: two builds at once would each make their own copy of the layers that they share.
        with workspace.lock("dependencies-image"):
            log = log if has_image(shared) else _build(workspace, environment, shared, "dependencies")
    with workspace.lock(f"image-{tag[-2:]}"):
        return tag, log if has_image(tag) else log + _build(workspace, environment, tag)


def _foreign_image(workspace: Workspace, environment: Path, tag: str) -> tuple[str, str]:
    if any(environment.glob("*compose.y*ml")):
        raise EnvironmentBuildError("It needs Docker Compose, and a sandbox here is one container.", "")
    if not (environment / "Dockerfile").is_file():
        raise EnvironmentBuildError("It has no environment/Dockerfile.", "")
    with workspace.lock(f"image-{tag[-2:]}"):
        try:
            return tag, "" if has_image(tag) else _build(workspace, environment, tag)
        except EnvironmentBuildError as error:
            raise EnvironmentBuildError(
                f"Its Dockerfile does not build: {' '.join(error.log.split())[-400:]}", error.log
            ) from error


def _task_tag(workspace: Workspace, environment: Path) -> str:
    return f"{_repository(workspace)}:task-{folder_digest(environment)[:16]}"


def _shared_tag(workspace: Workspace, environment: Path) -> str:
    recipe = (environment / "Dockerfile").read_text(encoding="utf-8") + folder_digest(environment / "dependencies")
    return f"{_repository(workspace)}:dependencies-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"


def _repository(workspace: Workspace) -> str:
    return f"ownbench-{workspace.id}"


def has_image(image: str) -> bool:
    try:
        engine().images.get(image)
    except ImageNotFound:
        return False
    return True
