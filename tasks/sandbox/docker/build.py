"""Builds one image, with the user's way to their package indexes at hand in each step and in no layer."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docker import DockerClient
from docker.auth import INDEX_URL
from docker.credentials import StoreError
from docker.errors import DockerException

from ownbench.schemas.errors import DiskFullError, SandboxUnavailableError, UsageError
from ownbench.tasks.registries import redact
from ownbench.tasks.registries.settings import RegistrySettings, read_registry_settings
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.sandbox.docker.build_secrets import build_arguments
from ownbench.tasks.sandbox.provider import BUILD_SECONDS, EnvironmentBuildError

NETWORK_VARIABLE = "OWNBENCH_BUILD_NETWORK"
DEFAULT_NETWORK = "default"
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|Removing intermediate container \w+\n")


class _EngineFaultError(EnvironmentBuildError):
    """The build failed, but not because one of its commands did."""


def build_network(client: DockerClient, access: RegistrySettings) -> str:
    """Only the host's network reaches an index or a proxy on its loopback."""
    chosen = os.environ.get(NETWORK_VARIABLE)
    if chosen and chosen not in (known := sorted(network["Name"] for network in client.api.networks())):
        raise UsageError(
            f"{NETWORK_VARIABLE} is {chosen!r}, and Docker has no such network.", f"set it to one of {', '.join(known)}"
        )
    return chosen or ("host" if access.names_loopback else DEFAULT_NETWORK)


def drop_missing_credential_helpers(client: DockerClient) -> DockerClient:
    """Lets the client do without a helper that Docker's settings name and the PATH lacks. Public images need none."""
    settings = client.api._auth_configs  # type: ignore[attr-defined]
    for table, key in [(settings, "credsStore"), *((settings.cred_helpers, host) for host in settings.cred_helpers)]:
        if (helper := table.get(key)) and not shutil.which(program := f"docker-credential-{helper}"):
            del table[key]
            settings.setdefault("auths", {}).setdefault(INDEX_URL, {})  # the SDK reads empty settings from disk again
            reporter.get().warn(f"{program}, which Docker's config.json names, is not on the PATH, so it is not used.")
    return client


def build_image(client: DockerClient, environment: Path, tag: str, stage: str | None, layers_file: Path) -> str:
    """Builds a task's image, gives the log, and adds the layers that it makes to `layers_file`.

    With a `stage`, it builds only the layers that tasks share. Only a Dockerfile of ownbench's is handed the
    user's settings.
    """
    # A prune can take a cached layer from under a build.
    with contextlib.suppress(_EngineFaultError):
        return _log_of(_noting_layers(_events(client, environment, tag, stage), layers_file))
    return _log_of(_noting_layers(_events(client, environment, tag, stage), layers_file))


def _noting_layers(events: Iterator[dict[str, Any]], layers_file: Path) -> Iterator[dict[str, Any]]:
    """A label would tell whose a layer is, but workspaces could then share none."""
    layers_file.parent.mkdir(parents=True, exist_ok=True)
    is_borrowed = False
    for event in events:
        text = event.get("stream", "")
        if step := re.match(r"Step \d+/\d+ : (\w+)", text):
            is_borrowed = step[1].upper() == "FROM"
        is_borrowed = is_borrowed or text.strip() == "---> Using cache"
        if not is_borrowed and (layer := re.fullmatch(r"---> ([0-9a-f]{12})", text.strip())):
            with layers_file.open("a", encoding="utf-8") as file:
                print(layer[1], file=file)
        yield event


def _events(client: DockerClient, environment: Path, tag: str, stage: str | None) -> Iterator[dict[str, Any]]:
    access = read_registry_settings()
    network = build_network(client, access)
    try:
        with _shared_part(environment) if stage else contextlib.nullcontext() as dockerfile:
            events = drop_missing_credential_helpers(client).api.build(
                str(environment),
                tag=tag,
                dockerfile=dockerfile,
                buildargs=build_arguments(access) if (environment / "dependencies" / "online.sh").is_file() else {},
                network_mode=network,
                rm=True,
                forcerm=True,
                decode=True,
                timeout=BUILD_SECONDS,
            )
        yield from events
    except (DockerException, OSError, StoreError) as error:
        if cause := next((found for found in (error, error.__cause__) if isinstance(found, StoreError)), None):
            raise SandboxUnavailableError(
                f"Docker's credential helper failed: {redact(' '.join(str(cause).split()))}",
                "unlock or repair it, or take it out of `credsStore` or `credHelpers` in ~/.docker/config.json",
            ) from None
        if "buildargs=" not in str(error):
            raise
        # The SDK's errors quote the request's address, which holds the build arguments.
        raise DockerException(re.sub(r"buildargs=[^&\s]*", "buildargs=", str(error))) from None


@contextlib.contextmanager
def _shared_part(environment: Path) -> Iterator[str]:
    """The path of a Dockerfile that ends before the project is copied in. It is no stage, as E2B takes only one."""
    with tempfile.NamedTemporaryFile(prefix="ownbench-") as file:
        file.write((environment / "Dockerfile").read_bytes().partition(b"\nCOPY project ")[0])
        file.flush()
        yield file.name


def _log_of(events: Iterator[dict[str, Any]]) -> str:
    chunks: list[str] = []
    deadline = time.monotonic() + BUILD_SECONDS

    def log(ending: str = "") -> str:
        return redact(_DECORATION.sub("", "".join(chunks)) + ending)

    for event in events:
        chunks.append(event.get("stream", ""))
        if time.monotonic() > deadline:
            raise EnvironmentBuildError.from_log(log(f"Stopped after {BUILD_SECONDS} s."))
        if "error" in event:
            is_a_step = "code" in event["errorDetail"]
            # For a step, the engine only repeats the command, which would crowd out what the command said.
            text = log(f"Status {event['errorDetail']['code']}." if is_a_step else event["error"])
            if "no space left on device" in text.lower():
                raise DiskFullError.at("Docker's images")
            raise (EnvironmentBuildError if is_a_step else _EngineFaultError).from_log(text)
    return log()
