"""Makes one port of the host's loopback appear on the loopback of a container that has no network.

It runs over the engine's own connection, so it works wherever the engine does, and no key enters Docker.
"""

import contextlib
import io
import socket
import threading
from pathlib import Path
from typing import Any, cast

from docker.utils.socket import STDOUT, frames_iter

from ownbench.tasks.sandbox import relay
from ownbench.tasks.sandbox.container import Container
from ownbench.tasks.sandbox.docker_provider import engine


class TunnelError(Exception):
    """The container's end did not start."""


class _Output(io.RawIOBase):
    """A process's standard output, from the frames in which the engine sends both of its streams."""

    def __init__(self, stream: Any) -> None:
        self._frames, self._left = frames_iter(stream, tty=False), b""  # type: ignore[no-untyped-call]
        self.complaints = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._left:
            source, data = next(self._frames, (None, b""))
            if source is None:
                return 0
            if source == STDOUT:
                self._left = data
            else:
                self.complaints = (self.complaints + data)[-300:]
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


class Tunnel:
    def __init__(self, container: Container, port: int) -> None:
        api, program = engine().api, Path(relay.__file__).read_text(encoding="utf-8")
        # As root, so that the agent cannot end it.
        command = ["bash", "-c", 'exec python3 -I -S -c "$0" "$1"', program, str(port)]
        process = api.exec_create(container.id, command, stdin=True, user="root")["Id"]
        self._stream = cast(Any, api.exec_start(process, socket=True))
        self._socket: socket.socket = getattr(self._stream, "_sock", self._stream)
        self._socket.settimeout(None)
        output = _Output(self._stream)
        end = relay.Relay(io.BufferedReader(output), self._socket.sendall)
        end.send(relay.READY)
        if end.receive() is None:
            self._stream._response.close()
            raise TunnelError(output.complaints.decode(errors="replace"))
        self._thread = threading.Thread(target=_serve, args=(end, port), name="tunnel", daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join(1)
        self._stream._response.close()


def _serve(end: relay.Relay, port: int) -> None:
    with contextlib.suppress(OSError, ValueError):  # closed under it
        end.serve(port)
