"""A worker's side of one errand."""

import asyncio
import contextlib
import shutil
import socket
import threading
from collections.abc import AsyncIterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import distributed

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.cluster.channel import Channel
from ownbench.tasks.cluster.file_transfer import send_folder, unpack
from ownbench.tasks.cluster.worker_cache import home
from ownbench.tasks.cluster.messages import Done, Ending, Failed, Hello, Install, Message, Perform, Piece, Signal, Unfit
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.runtime.threads import in_thread, to_the_end
from ownbench.tasks.sandbox.hide_secrets import withholding
from ownbench.tasks.agents.harnesses import Line, agent_for
from ownbench.tasks.trial.agent_hooks import Brief, Sighting
from ownbench.tasks.trial.harbor_trial import through_harbor
from ownbench.tasks.agents.matrix import Cell
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace


def versions() -> str:
    return f"ownbench {version('ownbench')} with Harbor {version('harbor')}"


async def attend(name: str, worker: distributed.Worker) -> None:
    async with Channel(distributed.get_client(), name, is_the_flows=False) as channel:
        channel.send(Hello(worker.address, versions()))
        job = _Job(channel)
        working = asyncio.create_task(job.run())
        enders = [asyncio.create_task(job.listen()), abandoned := asyncio.create_task(_until_abandoned(name, worker))]
        await asyncio.wait([working, *enders], return_when=asyncio.FIRST_COMPLETED)
        channel.has_lost_its_peer = abandoned.done()
        for task in (working, *enders):
            task.cancel()
        await asyncio.wait(enders)
        (ending,) = await asyncio.gather(working, return_exceptions=True)
        channel.send(Failed(f"{type(ending).__name__}: {ending}") if isinstance(ending, BaseException) else ending)


async def _until_abandoned(name: str, worker: distributed.Worker) -> None:
    """Dask hears at once that a flow has died, but cannot interrupt a thread."""
    while (task := worker.state.tasks.get(name)) and task.state != "cancelled":
        await asyncio.sleep(0.5)


class _FarDesk:
    """Stands for the flow's desk."""

    def __init__(self, channel: Channel, brief: Brief, line: Line | None, is_stopped: asyncio.Event) -> None:
        self._channel, self._is_stopped = channel, is_stopped
        self.brief, self.line = brief, line

    async def until_stopped(self) -> None:
        await self._is_stopped.wait()

    async def agent_ended(self) -> None:
        self._channel.send(Signal.AGENT_ENDED)

    def report(self, seen: Sighting) -> None:
        self._channel.send(seen)


class _Job:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._mail: asyncio.Queue[Message] = asyncio.Queue()
        self._is_stopped = asyncio.Event()

    async def listen(self) -> None:
        """Until the flow cancels the errand, or is lost."""
        while (message := await self._channel.receive()) not in (Signal.CANCEL, Signal.LOST):
            if message is Signal.STOP_AGENT:
                self._is_stopped.set()
            else:
                self._mail.put_nowait(message)

    async def run(self) -> Ending:
        errand = await self._mail.get()
        assert isinstance(errand, Install | Perform)
        cell = errand.cell if isinstance(errand, Install) else errand.brief.cell if errand.brief else None
        sandbox = errand.cell.sandbox if isinstance(errand, Install) else errand.slot.config.sandbox
        try:
            workspace = await in_thread(home)
            harness_version = await in_thread(_get_ready, workspace, SandboxKind(sandbox), cell)
        except OwnbenchError as error:
            return Unfit(error.cause, error.fix)
        if isinstance(errand, Install):
            return Done(harness_version)
        if cell and harness_version != (wanted := errand.slot.config.harness_version):
            return Unfit(
                f"its {cell.harness} is {harness_version}, and not {wanted}.", f"remove {workspace.root} there"
            )
        await self._perform(workspace, errand)
        return Done()

    async def _perform(self, workspace: Workspace, errand: Perform) -> None:
        slot, brief = replace(errand.slot, workspace=workspace), errand.brief
        await self._fetch(workspace, Signal.SEND_TASK, workspace.task_folder(slot.task), slot.task.task_digest)
        if brief and brief.folder:
            # A config's id covers its folder.
            brief = replace(brief, folder=workspace.cache / "agents" / slot.config.config_id)
            await self._fetch(workspace, Signal.SEND_AGENT, workspace.cache / "agents" / slot.config.config_id)
        folder = slot.folder(errand.attempt)
        try:
            async with self._line(errand.token) as line:
                with withholding(()):
                    desk = _FarDesk(self._channel, brief, line, self._is_stopped) if brief else None
                    await through_harbor(slot, errand.attempt, desk)
            await to_the_end(send_folder, self._channel, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def _fetch(self, workspace: Workspace, request: Signal, place: Path, digest: str | None = None) -> None:
        if place.exists():
            return
        self._channel.send(request)
        pieces: list[Piece] = []
        while not (pieces and pieces[-1].is_last):
            piece = await self._mail.get()
            assert isinstance(piece, Piece)
            pieces.append(piece)
        with workspace.scratch() as scratch:
            (copy := scratch / "copy").mkdir()
            await to_the_end(unpack, pieces, copy, "tar")
            if digest and await in_thread(folder_digest, copy) != digest:
                raise ValueError("the task that arrived does not have its digest")
            with workspace.lock("arrivals"):
                if not place.exists():
                    place.parent.mkdir(parents=True, exist_ok=True)
                    copy.rename(place)

    @contextlib.asynccontextmanager
    async def _line(self, token: str | None) -> AsyncIterator[Line | None]:
        """A port here that leads to the flow's gateway."""
        if token is None:
            yield None
            return
        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=self._accept, args=[listener], daemon=True).start()
            threading.Thread(target=self._channel.relay.serve, daemon=True).start()
            try:
                yield Line(f"http://127.0.0.1:{listener.getsockname()[1]}", token)
            finally:
                with contextlib.suppress(OSError):
                    listener.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):  # closed under it
            self._channel.relay.listen(listener)


def _get_ready(workspace: Workspace, sandbox: SandboxKind, cell: Cell | None) -> str:
    """Gives the version of the agent, if there is one."""
    workspace.require_space()
    PROVIDERS[sandbox].check()
    if cell is None:
        return ""
    agent_for(cell).install(workspace)
    return agent_for(cell).version(workspace)
