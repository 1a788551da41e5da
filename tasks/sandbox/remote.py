"""Harbor's own sandboxes, such as Daytona and Modal, which are chosen by name."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from harbor.environments.factory import EnvironmentFactory
from harbor.models.environment_type import EnvironmentType
from harbor.models.task.config import NetworkMode, TaskConfig
from harbor.models.trial.config import EnvironmentConfig

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import RemoteSandbox
from ownbench.schemas.settings.operations import RemoteSandboxSettings
from ownbench.tasks.task_folder import TaskFolder


def environment_config(name: RemoteSandbox, settings: RemoteSandboxSettings) -> EnvironmentConfig:
    return EnvironmentConfig(type=EnvironmentType(name), kwargs=settings.options)


def key_variables(name: str, settings: RemoteSandboxSettings) -> set[str]:
    """Its SDK reads these, so they stay in the environment when the models' keys leave it."""
    return {f"{name.upper().replace('-', '_')}_API_KEY", *settings.key_variables}


def check(name: RemoteSandbox, settings: RemoteSandboxSettings) -> None:
    with explaining(name):
        EnvironmentFactory.run_preflight(EnvironmentType(name), kwargs=settings.options)


@contextmanager
def explaining(name: RemoteSandbox) -> Iterator[None]:
    """Harbor refuses before anything starts: for a missing SDK, key or option, or a seal that it cannot keep."""
    try:
        yield
    except (ImportError, SystemExit, ValueError, RuntimeError) as error:
        said = " ".join(str(error).split())[:600]
        raise SandboxUnavailableError(
            f"Harbor cannot use the {name} sandbox for this run: {said}",
            f"give it what it asks for (`harbor environment schema {name}` lists the `options` of [remote_sandbox]), "
            "or choose another sandbox",
        ) from None


def with_network_allowlist(task: TaskFolder, scratch: Path, gateway_url: str | None, *, installs: bool) -> TaskFolder:
    """A copy that asks the service to let an agent reach the gateway's host and no other.

    An agent that installs itself has the network until it starts, so the service must be able to change its rules.
    """
    copy = TaskFolder(Path(shutil.copytree(task.path, scratch / task.path.name)))
    config = TaskConfig.model_validate_toml(task.config.read_text(encoding="utf-8"))
    hosts = [str(urlsplit(gateway_url).hostname)] if gateway_url else None
    closed = (NetworkMode.ALLOWLIST if hosts else NetworkMode.NO_NETWORK, hosts)
    steps = config.steps or ()
    for phase in (config.agent, config.verifier, *(part for step in steps for part in (step.agent, step.verifier))):
        phase.network_mode, phase.allowed_hosts = closed
    for environment in filter(None, (config.environment, config.verifier.environment)):
        environment.network_mode, environment.allowed_hosts = (NetworkMode.PUBLIC, None) if installs else closed
    copy.config.write_text(config.model_dump_toml(), encoding="utf-8")
    if task.is_native:
        # Older releases wrote two stages even for one image, and E2B refuses that.
        dockerfile = copy.environment / "Dockerfile"
        dockerfile.write_bytes(dockerfile.read_bytes().replace(b"\nFROM dependencies\n", b"\n"))
    return copy
