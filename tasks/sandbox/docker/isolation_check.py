"""Proves, on this engine, that an agent's container reaches its gateway and nothing else."""

import socket

from docker.errors import DockerException

from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.sandbox.docker.container import SEALED, Container
from ownbench.tasks.sandbox.docker.provider import PYTHON_IMAGE, engine
from ownbench.tasks.sandbox.docker.tunnel import Tunnel, TunnelError

PORT = 8000
OWNER = "doctor"
WAIT_SECONDS = 5


def check_isolation(network: str = SEALED) -> str:
    """Each server that it tries is one that it has started."""
    try:
        with (
            Container(OWNER, "server", network="bridge").running(PYTHON_IMAGE) as server,
            Container(OWNER, "control", network="bridge").running(PYTHON_IMAGE) as control,
            Container(OWNER, "agent", network=network).running(PYTHON_IMAGE) as agent,
        ):
            address = _serve(server)
            _require(not _connects(agent, address, PORT), "an agent's container reaches a server outside it")
            # Without this, a server that never started would look like a seal.
            _require(_connects(control, address, PORT), "not even an open container reaches the test's server")
            _require(_tunnel_works(agent), "an agent's container does not reach the gateway")
    except (DockerException, TunnelError) as error:
        _require(False, f"the test could not run ({error})")
    return "an agent reaches the gateway, and not a server that an open container reaches"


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
            f"the seal is not proven: {otherwise}.",
            "use an engine that has Docker's default bridge, and honours `docker run --network none`",
        )
