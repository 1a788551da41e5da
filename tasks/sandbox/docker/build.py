"""Builds a Docker image. Each step can use the user's package index settings, but no layer stores them."""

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
from ownbench.tasks.registries.credentials import secrets_of
from ownbench.tasks.registries.settings import RegistrySettings, read_registry_settings
from ownbench.tasks.runtime.live_log import Listener
from ownbench.tasks.runtime.progress import begin_step, copying_output, during_step, reporter
from ownbench.tasks.sandbox.docker.build_secrets import build_arguments
from ownbench.tasks.sandbox.provider import BUILD_SECONDS, EnvironmentBuildError

NETWORK_VARIABLE = "OWNBENCH_BUILD_NETWORK"
DEFAULT_NETWORK = "default"
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|Removing intermediate container \w+\n")
_STEP = re.compile(r"Step (\d+)/(\d+) : (\w+)")
_STEP_NAMES = {
    "project/setup.sh": "installing the project",
    "dependencies/install.sh": "installing the dependencies",
    "apt-get": "installing system packages",
}


class _EngineError(EnvironmentBuildError):
    """The build failed in the Docker engine, and not in one of the Dockerfile's commands."""


def build_network(client: DockerClient, registries: RegistrySettings) -> str:
    """Chooses the Docker network for builds. An index or a proxy on localhost needs the host's network."""
    chosen = os.environ.get(NETWORK_VARIABLE)
    if chosen and chosen not in (known := sorted(network["Name"] for network in client.api.networks())):
        raise UsageError(
            f"{NETWORK_VARIABLE} is {chosen!r}, and Docker has no such network.", f"set it to one of {', '.join(known)}"
        )
    return chosen or ("host" if registries.names_loopback else DEFAULT_NETWORK)


def drop_missing_credential_helpers(client: DockerClient) -> DockerClient:
    """Makes the client ignore credential helpers that are configured but not on the PATH. Public images need none."""
    settings = client.api._auth_configs  # type: ignore[attr-defined]
    for table, key in [(settings, "credsStore"), *((settings.cred_helpers, host) for host in settings.cred_helpers)]:
        if (helper := table.get(key)) and not shutil.which(program := f"docker-credential-{helper}"):
            del table[key]
            settings.setdefault("auths", {}).setdefault(INDEX_URL, {})  # or the SDK would reload the file
            reporter.get().warn(f"{program}, which Docker's config.json names, is not on the PATH, so it is not used.")
    return client


def build_image(client: DockerClient, environment: Path, tag: str, layers_file: Path, *, shared_only: bool) -> str:
    """Builds a task's image, appends the ids of its new layers to `layers_file`, and returns the build log.

    With `shared_only`, it builds only the layers that tasks share. Only a Dockerfile that ownbench wrote receives the
    user's package index settings.
    """

    def build() -> str:
        events = _recording_layers(_events(client, environment, tag, shared_only), layers_file)
        with during_step("building the image"), copying_output(secrets_of(read_registry_settings())) as copy:
            return _log_of(_showing(events, copy))

    # Try twice, since a prune can remove a cached layer while the build is using it.
    with contextlib.suppress(_EngineError):
        return build()
    return build()


def _showing(events: Iterator[dict[str, Any]], copy: Listener) -> Iterator[dict[str, Any]]:
    """Passes build events on, reports each slow instruction as a step, and copies the output to the live log."""
    for event in events:
        text = event.get("stream", "")
        if (step := _STEP.match(text)) and step[3].upper() in ("FROM", "RUN"):
            names = (name for sign, name in _STEP_NAMES.items() if sign in text)
            begin_step(next(names, f"building the image, step {step[1]} of {step[2]}"))
        copy(text.encode(errors="replace"))
        yield event


def _recording_layers(events: Iterator[dict[str, Any]], layers_file: Path) -> Iterator[dict[str, Any]]:
    """Passes build events on, and records each new layer's id. A label would stop workspaces from sharing layers."""
    layers_file.parent.mkdir(parents=True, exist_ok=True)
    is_reused = False
    for event in events:
        text = event.get("stream", "")
        if step := _STEP.match(text):
            is_reused = step[3].upper() == "FROM"
        is_reused = is_reused or text.strip() == "---> Using cache"
        if not is_reused and (layer := re.fullmatch(r"---> ([0-9a-f]{12})", text.strip())):
            with layers_file.open("a", encoding="utf-8") as file:
                print(layer[1], file=file)
        yield event


def _events(client: DockerClient, environment: Path, tag: str, shared_only: bool) -> Iterator[dict[str, Any]]:
    registries = read_registry_settings()
    network = build_network(client, registries)
    try:
        with _shared_dockerfile(environment) if shared_only else contextlib.nullcontext() as dockerfile:
            events = drop_missing_credential_helpers(client).api.build(
                str(environment),
                tag=tag,
                dockerfile=dockerfile,
                buildargs=build_arguments(registries) if (environment / "dependencies" / "online.sh").is_file() else {},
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
        # The SDK's errors quote the request's URL, whose build arguments hold the user's credentials.
        raise DockerException(re.sub(r"buildargs=[^&\s]*", "buildargs=", str(error))) from None


@contextlib.contextmanager
def _shared_dockerfile(environment: Path) -> Iterator[str]:
    """Yields a Dockerfile that ends before the project is copied in. E2B allows no second build stage for this."""
    with tempfile.NamedTemporaryFile(prefix="ownbench-") as file:
        file.write((environment / "Dockerfile").read_bytes().partition(b"\nCOPY project ")[0])
        file.flush()
        yield file.name


def _log_of(events: Iterator[dict[str, Any]]) -> str:
    """Follows a build to its end and returns its redacted log. Raises if the build fails or takes too long."""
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
            # For a failed step, the engine's error only repeats the command, and would crowd out the command's output.
            text = log(f"Status {event['errorDetail']['code']}." if is_a_step else event["error"])
            if "no space left on device" in text.lower():
                raise DiskFullError.at("Docker's images")
            raise (EnvironmentBuildError if is_a_step else _EngineError).from_log(text)
    return log()
