"""Runs a flow from a terminal: on the user's Prefect server if one is set, and otherwise on a temporary one."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

import httpx
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import TerminationSignal
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from ownbench.flows.hosting.server import prefect_server
from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.runtime.progress import reporter
from ownbench.warehouse.workspace import Workspace


def run_flow[T](workspace: Workspace, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
    with contextlib.ExitStack() as stack:
        if get_current_settings().api.url:
            require_answer()
            reporter.get().note(f"Follow it in Prefect: {ui_address()}/runs")
        else:
            url = stack.enter_context(temporary_server(workspace))
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        stack.callback(_send_what_is_queued)
        try:
            return asyncio.run(call())
        except TerminationSignal as stop:
            raise KeyboardInterrupt from stop


def temporary_server(workspace: Workspace) -> contextlib.AbstractContextManager[str]:
    """Its history stays in the workspace's `prefect/` folder, apart from any Prefect database of the user's."""
    reporter.get().note("Starting a temporary Prefect server. Set PREFECT_API_URL to use your own.")
    return prefect_server(workspace)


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
