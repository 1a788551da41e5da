"""Connects to the Docker engine, builds and names tasks' images, and removes what a workspace created."""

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
from ownbench.tasks.sandbox.compose_file import ComposeFile
from ownbench.tasks.sandbox.docker.build import build_image, drop_missing_credential_helpers
from ownbench.tasks.sandbox.docker.project_containers import ContainerSection, container_sections, write_rest
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace

WORKSPACE_LABEL = "ownbench.workspace"
PYTHON_IMAGE = "python:3.12-slim-bookworm"
"""The image for ownbench's own work in containers, such as installing an agent."""
PING_SECONDS = 10


def _connect(timeout: int) -> docker.DockerClient:
    # Docker Desktop, Colima and the like are reached through a context, which `from_env` does not read.
    context = None if os.environ.get("DOCKER_HOST") else ContextAPI.get_current_context()
    if context is None or context.Name == "default":
        return docker.from_env(timeout=timeout, max_pool_size=64)
    return docker.DockerClient(context.Host, tls=context.TLSConfig, timeout=timeout, max_pool_size=64)


@cache
def engine() -> docker.DockerClient:
    """Returns this process's shared Docker client."""
    return drop_missing_credential_helpers(_connect(timeout=300))


class DockerProvider:
    """Provides sandboxes that are Docker containers."""

    environment_class = "ownbench.tasks.sandbox.docker.environment:DockerEnvironment"

    def check(self) -> None:
        try:
            with contextlib.closing(_connect(PING_SECONDS)) as client:
                client.ping()
        except (DockerException, OSError) as error:
            is_denied = "Permission denied" in str(error)
            raise SandboxUnavailableError(
                f"the Docker engine {'refuses this user' if is_denied else 'does not answer'}"
                + (f" at {host}." if (host := os.environ.get("DOCKER_HOST")) else "."),
                ("add yourself to the `docker` group" if is_denied else "start Docker (check it with `docker info`)")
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
        pulled_services(environment)
        return task_image(workspace, environment)[1]

    def sweep(self, workspace: Workspace) -> int:
        containers = engine().api.containers(all=True, filters={"label": f"{WORKSPACE_LABEL}={workspace.id}"})
        for container in containers:
            remove_container(container["Id"])
        return len(containers)


def pulled_services(environment: Path) -> ComposeFile:
    """Returns the services that run beside a task's sandbox, after pulling any of their images that are missing."""
    services = ComposeFile.of(environment) if TaskFolder(environment.parent).is_native else ComposeFile()
    for name, sidecar in services.sidecars.items():
        if not DockerProvider().can_have(sidecar.image):
            summary = f"The image of the service {name} cannot be pulled. Make `docker pull {sidecar.image}` work."
            raise EnvironmentBuildError(summary, "")
    return services


def remove_container(container_id: str) -> None:
    try:
        engine().api.remove_container(container_id, force=True, v=True)
    except APIError as error:
        if error.status_code not in (404, 409):  # already removed, or being removed
            raise


def remove_images(workspace: Workspace, except_for: Sequence[Path] = ()) -> int:
    """Removes the workspace's images, except those of the environments in `except_for`, and returns how many."""
    kept = [_task_tag(workspace, folder) for folder in except_for]
    for folder in (folder for folder in except_for if TaskFolder(folder.parent).is_native):
        kept += [_shared_tag(workspace, folder), *(_container_tag(workspace, it) for it in container_sections(folder))]
    tags = [tag for image in engine().images.list(_repository(workspace)) for tag in image.tags]
    ours = [tag for tag in tags if tag.startswith(f"{_repository(workspace)}:") and not tag.startswith(tuple(kept))]
    for tag in sorted(ours, reverse=True):  # `task-`, `dependencies-`, `container-`: each is built on the next
        _remove_image(tag)
    _remove_untagged_layers(workspace)
    return len(ours)


def _remove_untagged_layers(workspace: Workspace) -> None:
    """Removes the layers left by this workspace's failed builds and extra stages. Others may be in a running build."""
    path = _layers_file(workspace)
    ours = set(path.read_text(encoding="utf-8").split()) if path.is_file() else set()
    for image in engine().api.images(quiet=True, filters={"dangling": True}) if ours else ():
        if str(image).removeprefix("sha256:")[:12] in ours:
            with contextlib.suppress(APIError):  # already removed, or another workspace has begun to build on it
                engine().api.remove_image(str(image))


def _layers_file(workspace: Workspace) -> Path:
    # The name includes the id, so that a copy of a workspace does not remove the original's layers.
    return workspace.cache / f"layers-{workspace.id}.txt"


def _build(workspace: Workspace, environment: Path, tag: str, *, shared_only: bool = False) -> str:
    return build_image(engine(), environment, tag, _layers_file(workspace), shared_only=shared_only)


def _remove_image(tag: str) -> None:
    try:
        engine().images.remove(tag)
    except APIError as error:
        # The engine returns a server error if another workspace is removing a shared layer at the same time.
        if not error.is_server_error():
            raise
        if has_image(tag):
            engine().images.remove(tag)


def remove_volumes(workspace: Workspace) -> None:
    for volume in engine().volumes.list(filters={"label": f"{WORKSPACE_LABEL}={workspace.id}"}):
        volume.remove()


def task_image(workspace: Workspace, environment: Path) -> tuple[str, str]:
    """Builds a task's image if needed, as one thin layer on a shared image, and returns its tag and the build log."""
    tag = _task_tag(workspace, environment)
    if has_image(tag):
        return tag, f"Reused the image {tag}.\n"
    if not TaskFolder(environment.parent).is_native:
        return _imported_task_image(workspace, environment, tag)
    if not (sections := container_sections(environment)):
        return tag, _build_layers(workspace, environment, _shared_tag(workspace, environment), tag)
    log = "".join(_build_container(workspace, section) for section in sections)
    with workspace.scratch() as scratch:
        rest = write_rest(environment, scratch, {it.name: _container_tag(workspace, it) for it in sections})
        return tag, log + _build_layers(workspace, rest, _shared_tag(workspace, environment), tag)


def _build_layers(workspace: Workspace, environment: Path, shared: str, tag: str) -> str:
    log = f"Reused the image {shared}.\n"
    if not has_image(shared):
        # Builds take turns, since two at once would each make their own copy of the layers that they share.
        with workspace.lock("dependencies-image"):
            log = log if has_image(shared) else _build(workspace, environment, shared, shared_only=True)
    with workspace.lock(f"image-{tag[-2:]}"):
        return log if has_image(tag) else log + _build(workspace, environment, tag)


def _build_container(workspace: Workspace, section: ContainerSection) -> str:
    tag = _container_tag(workspace, section)
    with workspace.lock("container-image"), workspace.scratch() as scratch:
        if has_image(tag):
            return f"Reused the image {tag}.\n"
        try:
            return _build(workspace, section.write_context(scratch, engine().version()["Arch"]), tag)
        except EnvironmentBuildError as error:
            raise EnvironmentBuildError(
                "The project's own container does not build. Name another `dockerfile` or `devcontainer`, or an "
                f"`image`, in ownbench.toml. The log ends with: {' '.join(error.log.split())[-400:]}",
                error.log,
            ) from error


def _imported_task_image(workspace: Workspace, environment: Path, tag: str) -> tuple[str, str]:
    if any(environment.glob("*compose.y*ml")):
        raise EnvironmentBuildError("The task needs Docker Compose, but a sandbox is a single container.", "")
    if not (environment / "Dockerfile").is_file():
        raise EnvironmentBuildError("The task has no environment/Dockerfile.", "")
    with workspace.lock(f"image-{tag[-2:]}"):
        try:
            return tag, "" if has_image(tag) else _build(workspace, environment, tag)
        except EnvironmentBuildError as error:
            ending = " ".join(error.log.split())[-400:]
            raise EnvironmentBuildError(f"The task's Dockerfile does not build: {ending}", error.log) from error


def _task_tag(workspace: Workspace, environment: Path) -> str:
    return f"{_repository(workspace)}:task-{folder_digest(environment)[:16]}"


def _shared_tag(workspace: Workspace, environment: Path) -> str:
    recipe = (environment / "Dockerfile").read_text(encoding="utf-8") + folder_digest(environment / "dependencies")
    recipe += "".join(section.digest for section in container_sections(environment))
    return f"{_repository(workspace)}:dependencies-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"


def _container_tag(workspace: Workspace, section: ContainerSection) -> str:
    return f"{_repository(workspace)}:container-{section.digest[:16]}"


def _repository(workspace: Workspace) -> str:
    return f"ownbench-{workspace.id}"


def has_image(image: str) -> bool:
    try:
        engine().images.get(image)
    except ImageNotFound:
        return False
    return True
