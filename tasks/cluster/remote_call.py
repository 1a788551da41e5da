"""The flow's side of one errand on one worker."""

import asyncio
import contextlib
import threading
from urllib.parse import urlsplit

from ownbench.tasks.cluster.channel import Channel
from ownbench.tasks.cluster.file_transfer import send_folder, unpack
from ownbench.tasks.cluster.messages import Done, Ending, Errand, Failed, Hello, Perform, Piece, Signal, Unfit
from ownbench.tasks.cluster.worker import versions
from ownbench.tasks.runtime.threads import in_thread, to_the_end
from ownbench.tasks.trial.agent_hooks import Liaison, Sighting

SAME_VERSION = "install this version of ownbench on the scheduler and on every worker"
LOST = Failed("it was lost")


class Visit:
    def __init__(self, channel: Channel, errand: Errand, liaison: Liaison | None) -> None:
        self._channel, self._errand, self._liaison = channel, errand, liaison
        self._pieces: list[Piece] = []
        self.worker = ""

    async def serve(self) -> Ending:
        hello = await self._channel.receive()
        if not isinstance(hello, Hello):
            return Failed("the scheduler was lost")
        self.worker = hello.address
        if hello.versions != versions():
            self._channel.send(Signal.CANCEL)
            return Unfit(f"it has {hello.versions}, and the flow has {versions()}.", SAME_VERSION)
        self._channel.send(self._errand)
        stopping = asyncio.create_task(self._connect_the_agent())
        try:
            while not (ending := await self._handle(await self._channel.receive())):
                pass
            return ending
        finally:
            stopping.cancel()

    async def _connect_the_agent(self) -> None:
        if self._liaison and self._liaison.line:
            port = urlsplit(self._liaison.line.url).port
            threading.Thread(target=self._relay_to, args=[port], daemon=True).start()
            await self._liaison.until_stopped()
            self._channel.send(Signal.STOP_AGENT)

    def _relay_to(self, port: int) -> None:
        with contextlib.suppress(OSError):  # the gateway has closed
            self._channel.relay.serve(port)

    async def _handle(self, message: object) -> Ending | None:
        match message, self._errand, self._liaison:
            case Done() | Failed() | Unfit() as ending, _, _:
                return ending
            # Dask starts a lost worker's task again elsewhere, but that would be a second try on one token.
            case Hello() | Signal.LOST, _, _:
                return LOST
            case Signal.SEND_TASK, Perform(slot=slot), _:
                await in_thread(send_folder, self._channel, slot.workspace.task_folder(slot.task))
            case Signal.SEND_AGENT, Perform(brief=brief), _ if brief and brief.folder:
                await in_thread(send_folder, self._channel, brief.folder)
            case Signal.AGENT_ENDED, _, liaison if liaison:
                await liaison.agent_ended()
            case Sighting() as seen, _, liaison if liaison:
                liaison.report(seen)
            case Piece() as piece, Perform(slot=slot, attempt=attempt), _:
                self._pieces.append(piece)
                if piece.is_last:
                    await to_the_end(unpack, self._pieces, slot.folder(attempt), "data")
        return None
