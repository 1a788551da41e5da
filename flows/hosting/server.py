"""Starts ownbench's own Prefect server on the loopback interface, with its history in the workspace.

This module imports little, so that the server can start while the command's own imports are still loading.
"""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from filelock import Timeout

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.warehouse.workspace import Workspace

START_SECONDS = 180
SERVER_SETTINGS = {
    # By default the history of steps that end in a burst is dropped.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
# A temporary server only records one flow run. These services are for schedules, workers and automations.
_UNNEEDED_SERVICES = (
    "SCHEDULER LATE_RUNS FOREMAN PAUSE_EXPIRATIONS REPOSSESSOR CANCELLATION_CLEANUP CLEANUP_RECONCILER TRIGGERS"
)
_TEMPORARY = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # or it would still import every integration
    **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _UNNEEDED_SERVICES.split()},
}


@dataclass(frozen=True)
class StartingServer:
    """A server whose process has been started, and which may not answer yet."""

    workspace: Workspace
    home: Path
    url: str

    def wait_until_ready(self) -> str:
        """Returns the API's address once the server answers, or raises an error that names its log."""
        import httpx

        try:
            # The socket is listening already, so this waits until the server is up or has died.
            httpx.get(f"{self.url}/health", timeout=START_SECONDS).raise_for_status()
        except httpx.HTTPError as error:
            self.workspace.require_space()
            raise OwnbenchError(
                f"the Prefect server did not start; its log is {self.home / 'server.log'}.",
                f"remove {self.home}, which holds only Prefect's own data, or set PREFECT_API_URL to a server of yours",
            ) from error
        (self.home / "migrated").write_text(version("prefect"), encoding="utf-8")
        return self.url


_started_early: ContextVar[StartingServer | None] = ContextVar("started_early", default=None)


@contextlib.contextmanager
def starting_early(root: Path) -> Iterator[None]:
    """Starts the temporary server now, for a flow that the block will import, plan and run.

    It does nothing if the workspace cannot be opened or the environment names a server. If only Prefect's own settings
    name one, which takes a second to find out, the temporary server goes unused.
    """
    with contextlib.ExitStack() as stack:
        if not (os.environ.get("PREFECT_API_URL") or _started_early.get()):
            with contextlib.suppress(OwnbenchError, OSError):  # the block itself reports these
                server = stack.enter_context(_starting(Workspace.open(root), ui_port=None))
                stack.callback(_started_early.reset, _started_early.set(server))
        yield


@contextlib.contextmanager
def prefect_server(workspace: Workspace, ui_port: int | None = None) -> Iterator[str]:
    """Runs a Prefect server and yields its API's address. One with a UI keeps its history apart from temporary ones."""
    with contextlib.ExitStack() as stack:
        if ui_port:
            _lock_for_serving(workspace, stack)
        server = (None if ui_port else _started_early.get()) or stack.enter_context(_starting(workspace, ui_port))
        yield server.wait_until_ready()


@contextlib.contextmanager
def _starting(workspace: Workspace, ui_port: int | None) -> Iterator[StartingServer]:
    home = workspace.root / ("prefect-server" if ui_port else "prefect")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= SERVER_SETTINGS | {"PREFECT_HOME": str(home)} | _retention(workspace) | _migration(home)
    env |= _with_ui(home) if ui_port else _TEMPORARY
    home.mkdir(exist_ok=True)
    # A proxy of the user's cannot reach this machine's loopback.
    for name in ("NO_PROXY", "no_proxy"):
        hosts = os.environ.get(name) or os.environ.get(name.swapcase())
        os.environ[name] = f"{hosts},127.0.0.1" if hosts else "127.0.0.1"
    with _listening(ui_port or 0) as port, (home / "server.log").open("wb") as log:
        url = f"http://127.0.0.1:{port.getsockname()[1]}/api"
        process = subprocess.Popen(
            [sys.executable, "-m", "ownbench.flows.hosting.server_main", str(port.fileno())],
            cwd=home,
            env=env,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[port.fileno()],
            start_new_session=True,  # the server must survive Ctrl-C, to record how the flow ended
        )
    with process:
        yield StartingServer(workspace, home, url)


def _with_ui(home: Path) -> dict[str, str]:
    return {
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }


def _migration(home: Path) -> dict[str, str]:
    """Turns off the search for migrations, which takes a second, if this release of Prefect has used the database."""
    marker = home / "migrated"
    if (home / "prefect.db").exists() and marker.exists() and marker.read_text(encoding="utf-8") == version("prefect"):
        return {"PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false"}
    marker.unlink(missing_ok=True)
    return {}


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
