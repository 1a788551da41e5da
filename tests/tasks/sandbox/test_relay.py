"""Tests the relay over pipes, between sockets that the tests open on loopback."""

import io
import os
import queue
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from ownbench.tasks.sandbox import relay
from ownbench.tasks.sandbox.relay import DATA, END, HEADER, OPEN, READY, Relay
from support.machine import closed_port

SECONDS = 20


def frame(kind, number, data=b""):
    return HEADER.pack(kind, number, len(data)) + data


def read_all(connection):
    connection.settimeout(SECONDS)
    return b"".join(iter(lambda: connection.recv(2**16), b""))


@pytest.fixture
def gateway():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(SECONDS)
        yield listener


@contextmanager
def tunnel_to(gateway):
    """Runs the relay's source as a container does, and yields its process and a function that connects through it."""
    port = closed_port()
    command = [sys.executable, "-I", "-S", "-c", Path(relay.__file__).read_text(), str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process, ExitStack() as stack:

        def write(data):
            if not process.stdin.closed:
                process.stdin.write(data)
                process.stdin.flush()

        def connect():
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), SECONDS))
            return client, stack.enter_context(gateway.accept()[0])

        host = Relay(process.stdout, write)
        host.send(READY)
        assert host.receive() == (READY, 0, b"")
        serving = threading.Thread(target=host.serve, args=[gateway.getsockname()[1]], daemon=True)
        serving.start()
        try:
            yield process, connect
        finally:
            process.stdin.close()
            serving.join(SECONDS)


def send_and_end(connection, data):
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)


def test_a_request_of_many_frames_arrives_whole_and_is_answered_after_the_client_stops_writing(gateway):
    request = random.Random(0).randbytes(500_000)
    with tunnel_to(gateway) as (_, connect), ThreadPoolExecutor(1) as pool:
        client, server = connect()
        pool.submit(send_and_end, client, request)
        assert read_all(server) == request
        send_and_end(server, b"answer")
        assert read_all(client) == b"answer"


def test_connections_that_are_open_at_once_each_get_their_own_data(gateway):
    with tunnel_to(gateway) as (_, connect):
        pairs = [connect() for _ in range(3)]
        for number in (2, 0, 1):
            send_and_end(pairs[number][1], b"answer %d" % number)
        assert [read_all(client) for client, _ in pairs] == [b"answer 0", b"answer 1", b"answer 2"]


def test_the_script_exits_and_closes_its_connections_when_the_host_goes_away(gateway):
    with tunnel_to(gateway) as (process, connect):
        client, server = connect()
        process.stdin.close()
        assert (read_all(client), read_all(server), process.wait(SECONDS)) == (b"", b"", 0)


def test_a_stream_that_is_cut_inside_a_header_has_ended():
    end = Relay(io.BytesIO(frame(DATA, 7, b"whole") + frame(END, 7)[:-1]), print)
    assert [end.receive(), end.receive()] == [(DATA, 7, b"whole"), None]


def test_frames_for_an_unknown_connection_are_ignored(gateway):
    frames = [frame(OPEN, 1), frame(DATA, 9, b"stray"), frame(END, 9), frame(DATA, 1, b"kept")]
    Relay(io.BytesIO(b"".join(frames)), io.BytesIO().write).serve(gateway.getsockname()[1])
    with gateway.accept()[0] as server:
        assert read_all(server) == b"kept"


def test_the_end_that_has_no_port_ignores_a_request_to_connect():
    incoming, sent = io.BytesIO(frame(OPEN, 1) + frame(DATA, 1, b"data")), []
    Relay(incoming, sent.append).serve()
    assert (incoming.read(), sent) == (b"", [])


def test_a_connection_over_the_limit_is_ended_and_a_closed_one_makes_room(gateway, monkeypatch):
    monkeypatch.setattr(relay, "MAX_CONNECTIONS", 1)
    (reading, writing), sent = os.pipe(), queue.SimpleQueue()
    with os.fdopen(reading, "rb") as incoming, ThreadPoolExecutor(1) as pool, os.fdopen(writing, "wb", 0) as peer:
        pool.submit(Relay(incoming, sent.put).serve, gateway.getsockname()[1])
        peer.write(frame(OPEN, 1) + frame(OPEN, 2))
        assert sent.get(timeout=SECONDS) == frame(END, 2)
        peer.write(frame(END, 1) + frame(OPEN, 3) + frame(DATA, 3, b"third") + frame(END, 3))
        with gateway.accept()[0] as first, gateway.accept()[0] as third:
            assert [read_all(first), read_all(third)] == [b"", b"third"]
