"""The flow's side of one errand on one worker."""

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

SAME_VERSION = "install this version of ownbench on the scheduler and on every worker"
LOST = Failed("it was lost")


class RemoteCall:
    def __init__(self, channel: Channel, request: Request, gateway_link: GatewayLink | None) -> None:
        self._channel, self._errand, self._gateway_link = channel, request, gateway_link
        self._pieces: list[Chunk] = []
        self.worker = ""

    async def serve(self) -> Response:
        hello = await self._channel.receive()
        if not isinstance(hello, Hello):
            return Failed("the scheduler was lost")
        self.worker = hello.address
        if hello.versions != versions():
            self._channel.send(Signal.CANCEL)
            return WorkerUnusable(f"it has {hello.versions}, and the flow has {versions()}.", SAME_VERSION)
        self._channel.send(self._errand)
        stopping = asyncio.create_task(self._connect_the_agent())
        try:
            while not (ending := await self._handle(await self._channel.receive())):
                pass
            return ending
        finally:
            stopping.cancel()

    async def _connect_the_agent(self) -> None:
        if self._gateway_link and self._gateway_link.address:
            port = urlsplit(self._gateway_link.address.url).port
            threading.Thread(target=self._relay_to, args=[port], daemon=True).start()
            await self._gateway_link.until_stopped()
            self._channel.send(Signal.STOP_AGENT)

    def _relay_to(self, port: int) -> None:
        with contextlib.suppress(OSError):  # the gateway has closed
            self._channel.relay.serve(port)

    async def _handle(self, message: object) -> Response | None:
        match message, self._errand, self._gateway_link:
            case Done() | Failed() | WorkerUnusable() as ending, _, _:
                return ending
            # Dask starts a lost worker's task again elsewhere, but that would be a second try on one token.
            case Hello() | Signal.LOST, _, _:
                return LOST
            case Signal.SEND_TASK, RunAttempt(trial_spec=trial_spec), _:
                await in_thread(send_folder, self._channel, trial_spec.workspace.task_folder(trial_spec.task))
            case Signal.SEND_AGENT, RunAttempt(setup=setup), _ if setup and setup.folder:
                await in_thread(send_folder, self._channel, setup.folder)
            case Signal.AGENT_ENDED, _, gateway_link if gateway_link:
                await gateway_link.agent_ended()
            case SandboxReport() as seen, _, gateway_link if gateway_link:
                gateway_link.report(seen)
            case Chunk() as piece, RunAttempt(trial_spec=trial_spec, attempt=attempt), _:
                self._pieces.append(piece)
                if piece.is_last:
                    await in_thread_shielded(unpack, self._pieces, trial_spec.folder(attempt), "data")
        return None
