"""Makes one localhost port of the host reachable inside a container that has no network.

The traffic goes over the connection to the Docker engine, so it works wherever the engine runs, and no API key enters
Docker.
"""

import contextlib
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from docker.utils.socket import STDOUT, frames_iter

from ownbench.tasks.runtime.streams import stream_of
from ownbench.tasks.sandbox import relay
from ownbench.tasks.sandbox.docker.container import Container
from ownbench.tasks.sandbox.docker.provider import engine


class TunnelError(Exception):
    """The relay inside the container did not start."""


class Tunnel:
    """Forwards connections to `port` inside a container to the same port on the host, until it is closed."""

    def __init__(self, container: Container, port: int) -> None:
        api, program = engine().api, Path(relay.__file__).read_text(encoding="utf-8")
        # The relay runs as root, so that the agent cannot kill it. `helper_env` makes `kill_processes_of` spare it.
        command = ["bash", "-c", 'exec python3 -I -S -c "$0" "$1"', program, str(port)]
        process = api.exec_create(container.id, command, stdin=True, user="root", environment=container.helper_env)
        self._stream = cast(Any, api.exec_start(process["Id"], socket=True))
        self._socket: socket.socket = getattr(self._stream, "_sock", self._stream)
        self._socket.settimeout(None)
        self._stderr = b""
        end = relay.Relay(stream_of(self._output()), self._socket.sendall)
        end.send(relay.READY)
        if end.receive() is None:
            self._stream._response.close()
            raise TunnelError(self._stderr.decode(errors="replace"))
        self._thread = threading.Thread(target=_serve, args=(end, port), name="tunnel", daemon=True)
        self._thread.start()

    def _output(self) -> Iterator[bytes]:
        """Yields the relay's stdout, and keeps the end of its stderr for an error message."""
        for source, data in frames_iter(self._stream, tty=False):  # type: ignore[no-untyped-call]
            if source == STDOUT:
                yield data
            else:
                self._stderr = (self._stderr + data)[-300:]

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join(1)
        self._stream._response.close()


def _serve(end: relay.Relay, port: int) -> None:
    with contextlib.suppress(OSError, ValueError):  # the tunnel was closed
        end.serve(port)
