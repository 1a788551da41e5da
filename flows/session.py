"""Runs a flow from a terminal: on the user's Prefect server if one is set, and otherwise on a temporary one."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import httpx
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import TerminationSignal
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.progress import listener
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


def run_flow[T](workspace: Workspace, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
    with contextlib.ExitStack() as stack:
        if get_current_settings().api.url:
            require_answer()
            listener.get().note(f"Follow it in Prefect: {ui_address()}/runs")
        else:
            url = stack.enter_context(temporary_server(workspace))
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        stack.callback(_send_what_is_queued)
        try:
            return asyncio.run(call())
        except TerminationSignal as stop:
            raise KeyboardInterrupt from stop


@contextlib.contextmanager
def temporary_server(workspace: Workspace) -> Iterator[str]:
    """Its history stays in the workspace's `prefect/` folder, apart from any Prefect database of the user's."""
    home = workspace.root / "prefect"
    home.mkdir(exist_ok=True)
    listener.get().note("Starting a temporary Prefect server. Set PREFECT_API_URL to use your own.")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= SERVER_SETTINGS | {"PREFECT_HOME": str(home)}
    with socket.create_server(("127.0.0.1", 0)) as port, (home / "server.log").open("wb") as log:
        url = f"http://127.0.0.1:{port.getsockname()[1]}/api"
        server = subprocess.Popen(
            [sys.executable, "-m", "ownbench.flows.temporary_server", str(port.fileno())],
            cwd=home,
            env=env,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[port.fileno()],
            start_new_session=True,  # Ctrl-C must leave it up, to hear how the flow ended
        )
    # A proxy of the user's cannot reach this machine's loopback.
    for name in ("NO_PROXY", "no_proxy"):
        os.environ[name] = ",".join(
            filter(None, [os.environ.get(name) or os.environ.get(name.swapcase()), "127.0.0.1"])
        )
    with server:
        try:
            # The socket is listening already, so this waits until the server is up or has died.
            httpx.get(f"{url}/health", timeout=START_SECONDS).raise_for_status()
        except httpx.HTTPError as error:
            workspace.require_space()
            raise OwnbenchError(
                f"the temporary Prefect server did not start; its log is {home / 'server.log'}.",
                f"remove {home}, which holds only Prefect's history, or set PREFECT_API_URL to a server of yours",
            ) from error
        yield url
        time.sleep(FLUSH_SECONDS)


def require_answer() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            address = _without_credentials(client.api_url)
            raise OwnbenchError(
                f"the Prefect server at {address} does not answer ({type(error).__name__}).",
                "start it, or unset PREFECT_API_URL (also in `prefect profile inspect`) to do without",
            ) from error


def ui_address() -> str:
    return _without_credentials(get_current_settings().ui_url)


def _without_credentials(url: object) -> str:
    return str(httpx.URL(str(url)).copy_with(userinfo=b"")).rstrip("/")


def _send_what_is_queued() -> None:
    APILogWorker.drain_all(timeout=30)
    EventsWorker.drain_all(timeout=30)
