"""Runs a Prefect server that exits with the command that started it, even if that command is killed.

Usage: python -m ownbench.flows.hosting.server_main SOCKET_FD
"""

import os
import socket
import sys
import threading

import uvicorn
from prefect.server.api.server import create_app

from ownbench.flows.hosting.same_origin import same_origin_only

SHUTDOWN_SECONDS = 20


def _stop_when_input_closes(server: uvicorn.Server) -> None:
    sys.stdin.read()
    server.should_exit = True
    threading.Event().wait(SHUTDOWN_SECONDS)
    os._exit(1)


def main() -> None:
    config = uvicorn.Config(lambda: same_origin_only(create_app()), factory=True, lifespan="on", log_level="error")
    server = uvicorn.Server(config)
    threading.Thread(target=_stop_when_input_closes, args=[server], daemon=True).start()
    server.run(sockets=[socket.socket(fileno=int(sys.argv[1]))])


if __name__ == "__main__":
    main()
