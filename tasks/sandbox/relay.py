"""Carries many TCP connections over one pair of streams.

A container with no network runs this file, on the standard library alone. The host runs the other end.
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
    def __init__(self, incoming: IO[bytes], write: Callable[[bytes], object]) -> None:
        self._incoming, self._write = incoming, write
        self._writing = threading.Lock()
        self._connections: dict[int, socket.socket] = {}

    def send(self, kind: int, number: int = 0, data: bytes = b"") -> None:
        with self._writing:
            self._write(HEADER.pack(kind, number, len(data)) + data)

    def receive(self) -> tuple[int, int, bytes] | None:
        header = self._incoming.read(HEADER.size)
        if len(header) < HEADER.size:
            return None
        kind, number, length = HEADER.unpack(header)
        return kind, number, self._incoming.read(length)

    def listen(self, listener: socket.socket) -> None:
        for number in itertools.count():
            self._attach(number, listener.accept()[0], announce=True)

    def serve(self, port: int | None = None) -> None:
        """Until the other end is gone. Given a port, it connects there, and nowhere else, when it is asked to."""
        try:
            for kind, number, data in iter(self.receive, None):
                if kind == OPEN and port is not None:
                    self._connect(number, port)
                elif kind == DATA and number in self._connections:
                    with contextlib.suppress(OSError):
                        self._connections[number].sendall(data)
                elif kind == END and number in self._connections:
                    _end(self._connections.pop(number), socket.SHUT_WR)
        finally:
            while self._connections:
                _end(self._connections.popitem()[1], socket.SHUT_RDWR)

    def _connect(self, number: int, port: int) -> None:
        if len(self._connections) < MAX_CONNECTIONS:
            self._attach(number, socket.create_connection(("127.0.0.1", port)), announce=False)
        else:
            self.send(END, number)

    def _attach(self, number: int, connection: socket.socket, announce: bool) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Each direction has a copy of its own to close.
        self._connections[number] = connection.dup()
        if announce:
            self.send(OPEN, number)
        threading.Thread(target=self._pump, args=(number, connection), daemon=True).start()

    def _pump(self, number: int, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            for data in iter(lambda: connection.recv(0xFFFF), b""):
                self.send(DATA, number, data)
        with contextlib.suppress(OSError):
            self.send(END, number)


def _end(connection: socket.socket, how: int) -> None:
    with connection, contextlib.suppress(OSError):
        connection.shutdown(how)


def _write_out(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def main() -> None:
    relay = Relay(sys.stdin.buffer, _write_out)
    # The host speaks first, since Docker's SDK loses what arrives together with its reply's headers.
    relay.receive()
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    relay.send(READY)
    threading.Thread(target=relay.listen, args=(listener,), daemon=True).start()
    relay.serve()


if __name__ == "__main__":
    main()
