"""Runs a Prefect server that exits with the command that started it, even if that command is killed.

Usage: python -m ownbench.flows.hosting.server_main SOCKET_FD
"""

import gc
import os
import socket
import sys
import threading
import time
from collections.abc import Callable

FLUSH_SECONDS = 0.2
SHUTDOWN_SECONDS = 20


def _stop_when_input_closes(stoppers: list[Callable[[], None]]) -> None:
    """Stops the server, or the process at once if it is still importing and so has not touched its database."""
    os.read(sys.stdin.fileno(), 1)
    for stop in stoppers:
        time.sleep(FLUSH_SECONDS)
        stop()
        time.sleep(SHUTDOWN_SECONDS)
    os._exit(1)


def main() -> None:
    stoppers: list[Callable[[], None]] = []
    threading.Thread(target=_stop_when_input_closes, args=[stoppers], daemon=True).start()
    gc.disable()  # the imports make many objects and little garbage
    import uvicorn
    from prefect.server.api.server import create_app

    from ownbench.flows.hosting.same_origin import same_origin_only

    app = same_origin_only(create_app())
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, lifespan="on", log_level="error"))
    stoppers.append(lambda: setattr(server, "should_exit", True))
    server.run(sockets=[socket.socket(fileno=int(sys.argv[1]))])
    os._exit(0)  # everything is written, and Python would take half a second to free its objects


if __name__ == "__main__":
    main()
