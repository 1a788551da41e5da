"""Starts ownbench's own Prefect server on the loopback interface, with its history in the workspace."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

import httpx
from filelock import Timeout

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.warehouse.workspace import Workspace

START_SECONDS = 180
FLUSH_SECONDS = 0.5
SERVER_SETTINGS = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    # By default the history of steps that end in a burst is dropped.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


@contextlib.contextmanager
def prefect_server(workspace: Workspace, ui_port: int | None = None) -> Iterator[str]:
    """Runs a Prefect server and yields its API's address. One with a UI keeps its history apart from temporary ones."""
    home = workspace.root / ("prefect-server" if ui_port else "prefect")
    home.mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= SERVER_SETTINGS | {"PREFECT_HOME": str(home)} | _retention(workspace)
    if ui_port:
        env |= {"PREFECT_SERVER_UI_ENABLED": "true", "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "true"}
        env |= {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"), "PREFECT_SERVER_UI_API_URL": "/api"}
        env |= {"PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false"}
    # A proxy of the user's cannot reach this machine's loopback.
    for name in ("NO_PROXY", "no_proxy"):
        hosts = os.environ.get(name) or os.environ.get(name.swapcase())
        os.environ[name] = f"{hosts},127.0.0.1" if hosts else "127.0.0.1"
    with contextlib.ExitStack() as stack:
        if ui_port:
            _lock_for_serving(workspace, stack)
        with _listening(ui_port or 0) as port, (home / "server.log").open("wb") as log:
            url = f"http://127.0.0.1:{port.getsockname()[1]}/api"
            server = subprocess.Popen(
                [sys.executable, "-m", "ownbench.flows.hosting.server_main", str(port.fileno())],
                cwd=home,
                env=env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[port.fileno()],
                start_new_session=True,  # the server must survive Ctrl-C, to record how the flow ended
            )
        stack.enter_context(server)
        try:
            # The socket is listening already, so this waits until the server is up or has died.
            httpx.get(f"{url}/health", timeout=START_SECONDS).raise_for_status()
        except httpx.HTTPError as error:
            workspace.require_space()
            raise OwnbenchError(
                f"the Prefect server did not start; its log is {home / 'server.log'}.",
                f"remove {home}, which holds only Prefect's own data, or set PREFECT_API_URL to a server of yours",
            ) from error
        try:
            yield url
        finally:
            time.sleep(FLUSH_SECONDS)


def _retention(workspace: Workspace) -> dict[str, str]:
    if (days := workspace.settings().retention.days) is None:
        return {}
    return {
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": str(days * 86_400),
    }


def _lock_for_serving(workspace: Workspace, stack: contextlib.ExitStack) -> None:
    try:
        stack.enter_context(workspace.lock("serve").acquire(blocking=False))
    except Timeout as error:
        raise OwnbenchError(f"{workspace.root} is being served already.", "use that server, or stop it") from error


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"port {port} is not available ({error.strerror}).", "choose another with --port") from error
