"""Runs a flow from this process: on the user's Prefect server if one is set, and otherwise on a temporary one."""

import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any

import fastapi.encoders  # noqa: F401  (a flow run needs it, and here it loads while the server starts)
import httpx
from prefect import Flow, flow
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import TerminationSignal
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from ownbench.flows.hosting.logging import logging_too
from ownbench.flows.hosting.server import prefect_server
from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.runtime.threads import run_to_completion
from ownbench.warehouse.workspace import Workspace


def run_flow[T](workspace: Workspace, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Runs a flow to its end and returns its result, whether or not an event loop is running in this thread."""
    with contextlib.ExitStack() as stack:
        if get_current_settings().api.url:
            require_answer()
            reporter.get().note(f"Follow it in Prefect: {ui_address()}/runs")
        else:
            url = stack.enter_context(temporary_server(workspace))
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        stack.callback(_send_what_is_queued)
        try:
            return run_to_completion(call)
        except TerminationSignal as stop:
            raise KeyboardInterrupt from stop


async def flow_run_of[T](
    entrypoint: Flow[..., Any], workspace: Workspace, request: object, work: Callable[[], Awaitable[T]]
) -> T:
    """Shows work in Prefect as a run of a deployable flow, for a caller that has locked the workspace and planned.

    A plan holds API keys and file contents, so it cannot be a flow's parameter: Prefect stores those.
    """

    @flow(
        name=entrypoint.name,
        flow_run_name=entrypoint.flow_run_name,
        description=entrypoint.description,
        persist_result=False,
    )
    async def planned(workspace: Path, request: Any) -> T:
        with logging_too():
            return await work()

    return await planned(workspace.root, request)


def temporary_server(workspace: Workspace) -> contextlib.AbstractContextManager[str]:
    """Starts a Prefect server that keeps its history in the workspace, apart from the user's own Prefect database."""
    reporter.get().note("Starting a temporary Prefect server. Set PREFECT_API_URL to use your own.")
    return prefect_server(workspace)


def require_answer() -> None:
    """Raises if the user's Prefect server does not answer."""
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            address = _without_credentials(client.api_url)
            raise OwnbenchError(
                f"the Prefect server at {address} does not answer ({type(error).__name__}).",
                "start it, or unset PREFECT_API_URL (also in `prefect profile inspect`) to use a temporary server",
            ) from error


def ui_address() -> str:
    """Returns the address of the user's Prefect UI, without any credentials in it."""
    return _without_credentials(get_current_settings().ui_url)


def _without_credentials(url: object) -> str:
    return str(httpx.URL(str(url)).copy_with(userinfo=b"")).rstrip("/")


def _send_what_is_queued() -> None:
    APILogWorker.drain_all(timeout=30)
    EventsWorker.drain_all(timeout=30)
