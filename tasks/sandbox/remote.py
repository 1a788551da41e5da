"""Configures Harbor's cloud sandboxes, such as Daytona and Modal, which the user chooses by name."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from harbor.environments.base import BaseEnvironment
from harbor.environments.factory import EnvironmentFactory
from harbor.models.environment_type import EnvironmentType
from harbor.models.task.config import NetworkMode, TaskConfig
from harbor.models.trial.config import EnvironmentConfig

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import RemoteSandbox
from ownbench.schemas.settings.operations import RemoteSandboxSettings
from ownbench.tasks.sandbox.compose_file import COMPOSE_FILE
from ownbench.tasks.task_folder import TaskFolder


def environment_config(name: RemoteSandbox, settings: RemoteSandboxSettings) -> EnvironmentConfig:
    """Returns the settings that make Harbor use the named cloud sandbox."""
    return EnvironmentConfig(type=EnvironmentType(name), kwargs=settings.options)


def key_variables(name: str, settings: RemoteSandboxSettings) -> set[str]:
    """Returns the variables that the sandbox's SDK reads, which must stay set while the models' keys are hidden."""
    return {f"{name.upper().replace('-', '_')}_API_KEY", *settings.key_variables}


def check(name: RemoteSandbox, settings: RemoteSandboxSettings) -> None:
    """Raises `SandboxUnavailableError` if Harbor's preflight check of the sandbox fails."""
    with explaining_refusals(name):
        EnvironmentFactory.run_preflight(EnvironmentType(name), kwargs=settings.options)


def require_compose(name: RemoteSandbox, sandbox: BaseEnvironment, task: TaskFolder) -> None:
    """Raises `SandboxUnavailableError` if the task has services beside its sandbox, which this one would not start."""
    if (task.environment / COMPOSE_FILE).is_file() and not sandbox.capabilities.docker_compose:
        raise SandboxUnavailableError(
            f"the task {sandbox.environment_name} runs services beside its sandbox, and the {name} sandbox "
            "has no Docker Compose.",
            "choose the docker sandbox, or a remote one that has Compose, such as modal",
        )


@contextmanager
def explaining_refusals(name: RemoteSandbox) -> Iterator[None]:
    """Turns Harbor's refusal to use a sandbox into a `SandboxUnavailableError`.

    Harbor refuses before anything starts, if an SDK, key or option is missing or the service cannot isolate the
    network.
    """
    try:
        yield
    except (ImportError, SystemExit, ValueError, RuntimeError) as error:
        message = " ".join(str(error).split())[:600]
        raise SandboxUnavailableError(
            f"Harbor cannot use the {name} sandbox for this run: {message}",
            f"supply what is missing (`harbor environment schema {name}` lists the `options` of [remote_sandbox]), "
            "or choose another sandbox",
        ) from None


def with_network_allowlist(task: TaskFolder, scratch: Path, gateway_url: str | None, *, installs: bool) -> TaskFolder:
    """Returns a copy of the task that asks the service to let the agent reach only the gateway's host.

    An agent that `installs` itself has the full network until it starts, so the service must be able to change the
    rules of a running sandbox.
    """
    copy = TaskFolder(Path(shutil.copytree(task.path, scratch / task.path.name)))
    config = TaskConfig.model_validate_toml(task.config.read_text(encoding="utf-8"))
    hosts = [str(urlsplit(gateway_url).hostname)] if gateway_url else None
    restricted = (NetworkMode.ALLOWLIST if hosts else NetworkMode.NO_NETWORK, hosts)
    steps = config.steps or ()
    for phase in (config.agent, config.verifier, *(part for step in steps for part in (step.agent, step.verifier))):
        phase.network_mode, phase.allowed_hosts = restricted
    for environment in filter(None, (config.environment, config.verifier.environment)):
        environment.network_mode, environment.allowed_hosts = (NetworkMode.PUBLIC, None) if installs else restricted
    copy.config.write_text(config.model_dump_toml(), encoding="utf-8")
    if task.is_native:
        # Older releases wrote two stages even for one image, and E2B refuses that.
        dockerfile = copy.environment / "Dockerfile"
        dockerfile.write_bytes(dockerfile.read_bytes().replace(b"\nFROM dependencies\n", b"\n"))
    return copy
