"""Runs the images of a task's services beside its sandbox. They share its loopback, and so have no other network."""

import contextlib
import re
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, cast

from docker.errors import APIError, DockerException

from ownbench.tasks.sandbox.compose_file import OTHER_PORTS_SECONDS, START_SECONDS, Sidecar
from ownbench.tasks.sandbox.docker.container import Container, host_config
from ownbench.tasks.sandbox.docker.provider import engine, remove_container
from ownbench.tasks.sandbox.provider import EnvironmentBuildError

_LISTENING = re.compile(r"(?m)^ *\d+: \w+:(\w{4}) \w+:0000 0A ")


class Sidecars:
    """Starts, awaits and removes the containers beside one sandbox.

    They live in the process namespace of one further container, which ends when this process does. The kernel then
    ends them too, whatever their images hold. In the sandbox's own namespace, they could reach its files as root.
    """

    def __init__(self, sandbox: Container) -> None:
        self._sandbox = sandbox
        self._holder = Container(sandbox.workspace_id, f"{sandbox.purpose}__services")
        self._running: list[_RunningSidecar] = []

    def start(self, sidecars: Mapping[str, Sidecar], sandbox_image: str) -> None:
        if sidecars:
            self._holder.start(sandbox_image)
        for name, sidecar in sidecars.items():
            self._running.append(running := _RunningSidecar(name, sidecar))
            running.start(self._sandbox, self._holder)

    def are_ready(self) -> bool:
        """Returns whether every service answers. Raises `EnvironmentBuildError` if one has ended or is out of time."""
        sockets = self._sandbox.run(["cat", "/proc/net/tcp", "/proc/net/tcp6"]).stdout
        listening = {int(port, 16) for port in _LISTENING.findall(sockets)}
        return not [running for running in self._running if not running.is_ready(listening)]

    def stop(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._holder.stop)
            while self._running:
                if container_id := self._running.pop().id:
                    stack.callback(remove_container, container_id)


class _RunningSidecar:
    def __init__(self, name: str, sidecar: Sidecar) -> None:
        self.id = ""
        self._name, self._sidecar = name, sidecar
        self._ports = set(sidecar.expose)
        self._output: deque[bytes] = deque(maxlen=50)
        self._has_ended = threading.Event()
        self._deadline = time.monotonic() + START_SECONDS

    def start(self, sandbox: Container, holder: Container) -> None:
        api, sidecar = engine().api, self._sidecar
        exposed = engine().images.get(sidecar.image).attrs["Config"].get("ExposedPorts") or ()
        self._ports = self._ports or {int(port.removesuffix("/tcp")) for port in exposed if port.endswith("/tcp")}
        config = host_config(
            sidecar.mem_limit,
            network_mode=f"container:{sandbox.id}",
            pid_mode=f"container:{holder.id}",
            log_config={"type": "none"},
        )
        try:
            self.id = api.create_container(
                sidecar.image,
                list(sidecar.command) or None,
                environment=sidecar.environment,
                host_config=config,
                labels=holder.labels,
                use_config_proxy=False,
            )["Id"]
            # Docker removes an ended container with its log, so the output is read as it comes.
            stream = api.attach(self.id, stream=True)
            threading.Thread(target=self._follow, args=(stream,), name="sidecar", daemon=True).start()
            api.start(self.id)
        except APIError as error:
            raise self._failure(f"does not start ({error.explanation})") from error

    def _follow(self, stream: object) -> None:
        with contextlib.suppress(DockerException, OSError), contextlib.closing(cast(Any, stream)._response):
            self._output.extend(cast(Any, stream))
        self._has_ended.set()

    def is_ready(self, listening: set[int]) -> bool:
        if self._ports <= listening:
            return True
        if self._ports & listening:
            self._deadline = min(self._deadline, time.monotonic() + OTHER_PORTS_SECONDS)
            return time.monotonic() > self._deadline
        if self._has_ended.is_set():
            raise self._failure("ended before it answered")
        if time.monotonic() > self._deadline:
            raise self._failure(f"did not listen on port {min(self._ports)} within {START_SECONDS} s")
        return False

    def _failure(self, event: str) -> EnvironmentBuildError:
        log = b"".join(self._output.copy()).decode(errors="replace")
        ending = f" Its output ends with: {' '.join(log.split())[-400:]}" if log.strip() else ""
        return EnvironmentBuildError(f"The service {self._name} ({self._sidecar.image}) {event}.{ending}", log)
