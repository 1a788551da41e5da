"""Checks that, on this Docker engine, an agent's container can reach the gateway and nothing else."""

import socket

from docker.errors import DockerException

from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.sandbox.docker.container import NO_NETWORK, Container
from ownbench.tasks.sandbox.docker.provider import PYTHON_IMAGE, engine
from ownbench.tasks.sandbox.docker.tunnel import Tunnel, TunnelError

PORT = 8000
OWNER = "doctor"
WAIT_SECONDS = 5


def check_isolation(network: str = NO_NETWORK) -> str:
    """Tests network isolation and describes the result, or raises. It connects only to servers that it starts."""
    try:
        with (
            Container(OWNER, "server", network="bridge").running(PYTHON_IMAGE) as server,
            Container(OWNER, "control", network="bridge").running(PYTHON_IMAGE) as control,
            Container(OWNER, "agent", network=network).running(PYTHON_IMAGE) as agent,
        ):
            address = _serve(server)
            _require(not _connects(agent, address, PORT), "an agent's container reaches a server outside it")
            # Without this, a server that never started would look like isolation.
            _require(_connects(control, address, PORT), "even a container with a network cannot reach the test server")
            _require(_tunnel_works(agent), "an agent's container cannot reach the gateway")
    except (DockerException, TunnelError) as error:
        _require(False, f"the test could not run ({error})")
    return "an agent reaches the gateway, but not a test server that a container with a network can reach"


def _serve(server: Container) -> str:
    listen = f"import os, socket, time; s = socket.create_server(('', {PORT})); os.fork() or time.sleep(600)"
    server.run(["bash", "-c", 'python3 -c "$0" >/dev/null 2>&1', listen])
    return str(engine().api.inspect_container(server.id)["NetworkSettings"]["Networks"]["bridge"]["IPAddress"])


def _tunnel_works(agent: Container) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as gateway:
        gateway.settimeout(WAIT_SECONDS)
        port = gateway.getsockname()[1]
        tunnel = Tunnel(agent, port)
        try:
            _connects(agent, "127.0.0.1", port)
            gateway.accept()[0].close()
        except TimeoutError:
            return False
        finally:
            tunnel.close()
    return True


def _connects(container: Container, address: str, port: int) -> bool:
    connect = f"import socket; socket.create_connection(({address!r}, {port}), {WAIT_SECONDS})"
    return container.run(["python3", "-c", connect]).status == 0


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise OwnbenchError(
            f"network isolation could not be confirmed: {otherwise}.",
            "use a Docker engine that has the default bridge network and honours `docker run --network none`",
        )
