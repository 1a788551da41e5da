"""Carries many TCP connections over one pair of byte streams.

A container with no network runs this file as a script, so it uses only the standard library. The host runs the other
end.
"""

from __future__ import annotations

import contextlib
import itertools
import socket
import struct
import sys
import threading
from typing import IO, Callable

HEADER = struct.Struct("!BIH")
READY, OPEN, DATA, END = range(4)
MAX_CONNECTIONS = 256


class Relay:
    """Runs one end of the relay. Each frame holds a kind, a connection's number, a length and that much data."""

    def __init__(self, incoming: IO[bytes], write: Callable[[bytes], object]) -> None:
        self._incoming, self._write = incoming, write
        self._writing = threading.Lock()
        self._connections: dict[int, socket.socket] = {}

    def send(self, kind: int, number: int = 0, data: bytes = b"") -> None:
        with self._writing:
            self._write(HEADER.pack(kind, number, len(data)) + data)

    def receive(self) -> tuple[int, int, bytes] | None:
        """Returns the next frame's kind, connection number and data, or None if the stream has ended."""
        header = self._incoming.read(HEADER.size)
        if len(header) < HEADER.size:
            return None
        kind, number, length = HEADER.unpack(header)
        return kind, number, self._incoming.read(length)

    def listen(self, listener: socket.socket) -> None:
        """Accepts connections, and asks the other end to open a matching connection for each."""
        for number in itertools.count():
            self._attach(number, listener.accept()[0], announce=True)

    def serve(self, port: int | None = None) -> None:
        """Handles frames until the stream ends. Asked to open a connection, it connects only to the local `port`."""
        try:
            for kind, number, data in iter(self.receive, None):
                if kind == OPEN and port is not None:
                    self._connect(number, port)
                elif kind == DATA and number in self._connections:
                    with contextlib.suppress(OSError):
                        self._connections[number].sendall(data)
                elif kind == END and number in self._connections:
                    _shut_down(self._connections.pop(number), socket.SHUT_WR)
        finally:
            while self._connections:
                _shut_down(self._connections.popitem()[1], socket.SHUT_RDWR)

    def _connect(self, number: int, port: int) -> None:
        if len(self._connections) < MAX_CONNECTIONS:
            self._attach(number, socket.create_connection(("127.0.0.1", port)), announce=False)
        else:
            self.send(END, number)

    def _attach(self, number: int, connection: socket.socket, announce: bool) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Reading and writing end separately, so each gets its own copy of the socket to close.
        self._connections[number] = connection.dup()
        if announce:
            self.send(OPEN, number)
        threading.Thread(target=self._forward, args=(number, connection), daemon=True).start()

    def _forward(self, number: int, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            for data in iter(lambda: connection.recv(0xFFFF), b""):
                self.send(DATA, number, data)
        with contextlib.suppress(OSError):
            self.send(END, number)


def _shut_down(connection: socket.socket, how: int) -> None:
    with connection, contextlib.suppress(OSError):
        connection.shutdown(how)


def _write_out(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def main() -> None:
    relay = Relay(sys.stdin.buffer, _write_out)
    # Wait for the host's first frame, since Docker's SDK loses output that arrives with the HTTP response's headers.
    relay.receive()
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    relay.send(READY)
    threading.Thread(target=relay.listen, args=(listener,), daemon=True).start()
    relay.serve()


if __name__ == "__main__":
    main()
