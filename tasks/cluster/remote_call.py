"""Handles the coordinator's side of one call to a worker."""

import asyncio
import contextlib
import threading
from urllib.parse import urlsplit

from ownbench.tasks.cluster.channel import Channel
from ownbench.tasks.cluster.file_transfer import send_folder, unpack
from ownbench.tasks.cluster.messages import (
    Chunk,
    Done,
    Failed,
    Hello,
    Request,
    Response,
    RunAttempt,
    Signal,
    WorkerUnusable,
)
from ownbench.tasks.cluster.worker import versions
from ownbench.tasks.runtime.threads import in_thread, in_thread_shielded
from ownbench.tasks.trial.agent_hooks import GatewayLink, SandboxReport

VERSION_FIX = "install this version of ownbench on the scheduler and on every worker"
LOST = Failed("the connection to it was lost")


class RemoteCall:
    """Sends one request to a worker, and supplies the files and the gateway access that the worker needs for it."""

    def __init__(self, channel: Channel, request: Request, gateway_link: GatewayLink | None) -> None:
        self._channel, self._request, self._gateway_link = channel, request, gateway_link
        self._chunks: list[Chunk] = []
        self.worker = ""

    async def serve(self) -> Response:
        """Sends the request once a worker with matching versions accepts the call, and returns the response."""
        hello = await self._channel.receive()
        if not isinstance(hello, Hello):
            return Failed("the connection to the scheduler was lost")
        self.worker = hello.address
        if hello.versions != versions():
            self._channel.send(Signal.CANCEL)
            return WorkerUnusable(f"it has {hello.versions}, but this run uses {versions()}.", VERSION_FIX)
        self._channel.send(self._request)
        gateway = asyncio.create_task(self._serve_gateway())
        try:
            while not (response := await self._handle(await self._channel.receive())):
                pass
            return response
        finally:
            gateway.cancel()

    async def _serve_gateway(self) -> None:
        """Relays the agent's connections to the gateway, and tells the worker if the gateway stops the attempt."""
        if self._gateway_link and self._gateway_link.address:
            port = urlsplit(self._gateway_link.address.url).port
            threading.Thread(target=self._relay_to, args=[port], daemon=True).start()
            await self._gateway_link.until_stopped()
            self._channel.send(Signal.STOP_AGENT)

    def _relay_to(self, port: int) -> None:
        with contextlib.suppress(OSError):  # the gateway has closed
            self._channel.relay.serve(port)

    async def _handle(self, message: object) -> Response | None:
        match message, self._request, self._gateway_link:
            case Done() | Failed() | WorkerUnusable() as response, _, _:
                return response
            # A second Hello means that Dask restarted a lost worker's task, which would reuse the attempt's token.
            case Hello() | Signal.LOST, _, _:
                return LOST
            case Signal.SEND_TASK, RunAttempt(spec=spec), _:
                await in_thread(send_folder, self._channel, spec.workspace.task_folder(spec.task))
            case Signal.SEND_AGENT, RunAttempt(setup=setup), _ if setup and setup.folder:
                await in_thread(send_folder, self._channel, setup.folder)
            case Signal.AGENT_ENDED, _, gateway_link if gateway_link:
                await gateway_link.agent_ended()
            case SandboxReport() as report, _, gateway_link if gateway_link:
                gateway_link.report(report)
            case Chunk() as chunk, RunAttempt(spec=spec, attempt=attempt), _:
                self._chunks.append(chunk)
                if chunk.is_last:
                    await in_thread_shielded(unpack, self._chunks, spec.folder(attempt), "data")
        return None
