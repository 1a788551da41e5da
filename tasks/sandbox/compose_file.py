"""Writes and reads a task's environment/docker-compose.yaml, from which Harbor starts services beside a sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from ownbench.tasks.sandbox.provider import EnvironmentBuildError

COMPOSE_FILE = "docker-compose.yaml"
MAIN = "main"
"""Harbor's name for the sandbox itself."""
HOSTNAME = "sandbox"
START_SECONDS = 180
"""How long a sandbox waits for a service to listen on a port."""
OTHER_PORTS_SECONDS = 5
"""How long it then waits for the service's other ports, since projects also publish ports that nothing listens on."""


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Sidecar(_Strict):
    """A service that runs from its own image, in the sandbox's network namespace. The fields are Compose's."""

    image: str
    network_mode: Literal["service:main"] = "service:main"
    environment: dict[str, str] = {}
    command: tuple[str, ...] = ()
    expose: tuple[int, ...] = ()
    """The ports to wait for. Docker refuses `expose` in a shared namespace, so the file has them as `x-expose`."""
    mem_limit: int | None = None


class _Main(_Strict):
    hostname: str | None = None
    extra_hosts: dict[str, Literal["127.0.0.1"]] = {}


@dataclass(frozen=True)
class ComposeFile:
    """The services beside a sandbox, and the host names that lead to its loopback."""

    sidecars: Mapping[str, Sidecar] = field(default_factory=dict)
    hosts: Sequence[str] = ()

    def text(self) -> str:
        # Java's and Erlang's servers do not start unless the machine's own name resolves.
        main = _Main(hostname=HOSTNAME, extra_hosts=dict.fromkeys([HOSTNAME, *self.hosts], "127.0.0.1"))
        services = {MAIN: main.model_dump()}
        for name, sidecar in self.sidecars.items():
            keys = {key: value for key, value in sidecar.model_dump(mode="json").items() if value}
            services[name] = _replaced({"x-expose" if key == "expose" else key: keys[key] for key in keys}, "$", "$$")
        return yaml.safe_dump({"services": services}, sort_keys=False)

    @classmethod
    def of(cls, environment: Path) -> "ComposeFile":
        """Reads a task's file, if it has one. An edit that uses more of Compose raises `EnvironmentBuildError`."""
        if not (path := environment / COMPOSE_FILE).is_file():
            return cls()
        try:
            services = yaml.safe_load(path.read_bytes())["services"]
            hosts = _Main.model_validate(services.pop(MAIN, {})).extra_hosts
            sidecars = {
                name: Sidecar(expose=keys.pop("x-expose", ()), **_replaced(keys, "$$", "$"))
                for name, keys in services.items()
            }
        except (yaml.YAMLError, ValidationError, AttributeError, KeyError, TypeError) as error:
            raise EnvironmentBuildError(
                f"The task's {COMPOSE_FILE} is not in the form that ownbench runs. Give each service "
                "`network_mode: service:main`, and only `image`, `environment`, `command`, `mem_limit` and `x-expose`.",
                str(error),
            ) from error
        return cls(sidecars, [host for host in hosts if host != HOSTNAME])


def _replaced(value: Any, old: str, new: str) -> Any:
    """Replaces text in every value. Compose would otherwise fill in `$NAME` from the variables of its own machine."""
    if isinstance(value, dict):
        return {key: _replaced(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value
