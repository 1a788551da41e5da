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
from ownbench.tasks.agents.harnesses import GatewayAddress, harness_for
from ownbench.tasks.agents.matrix import ConfigSpec
from ownbench.tasks.cluster.channel import Channel
from ownbench.tasks.cluster.file_transfer import send_folder, unpack
from ownbench.tasks.cluster.messages import (
    ChannelMessage,
    Chunk,
    Done,
    Failed,
    Hello,
    Install,
    Response,
    RunAttempt,
    Signal,
    WorkerUnusable,
)
from ownbench.tasks.cluster.worker_cache import worker_workspace
from ownbench.tasks.runtime.threads import in_thread, in_thread_shielded
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.hide_secrets import secrets_hidden
from ownbench.tasks.trial.agent_hooks import AgentSetup, SandboxReport
from ownbench.tasks.trial.harbor_trial import run_harbor_trial
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace


def versions() -> str:
    return f"ownbench {version('ownbench')} with Harbor {version('harbor')}"


async def handle_request(name: str, worker: distributed.Worker) -> None:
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


class _RemoteGatewayLink:
    """Stands for the flow's desk."""

    def __init__(
        self, channel: Channel, setup: AgentSetup, address: GatewayAddress | None, is_stopped: asyncio.Event
    ) -> None:
        self._channel, self._is_stopped = channel, is_stopped
        self.setup, self.address = setup, address

    async def until_stopped(self) -> None:
        await self._is_stopped.wait()

    async def agent_ended(self) -> None:
        self._channel.send(Signal.AGENT_ENDED)

    def report(self, seen: SandboxReport) -> None:
        self._channel.send(seen)


class _Job:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._mail: asyncio.Queue[ChannelMessage] = asyncio.Queue()
        self._is_stopped = asyncio.Event()

    async def listen(self) -> None:
        """Until the flow cancels the errand, or is lost."""
        while (message := await self._channel.receive()) not in (Signal.CANCEL, Signal.LOST):
            if message is Signal.STOP_AGENT:
                self._is_stopped.set()
            else:
                self._mail.put_nowait(message)

    async def run(self) -> Response:
        request = await self._mail.get()
        assert isinstance(request, Install | RunAttempt)
        config_spec = (
            request.config_spec
            if isinstance(request, Install)
            else request.setup.config_spec
            if request.setup
            else None
        )
        sandbox = request.config_spec.sandbox if isinstance(request, Install) else request.trial_spec.config.sandbox
        try:
            workspace = await in_thread(worker_workspace)
            harness_version = await in_thread(_get_ready, workspace, SandboxKind(sandbox), config_spec)
        except OwnbenchError as error:
            return WorkerUnusable(error.cause, error.fix)
        if isinstance(request, Install):
            return Done(harness_version)
        if config_spec and harness_version != (wanted := request.trial_spec.config.harness_version):
            return WorkerUnusable(
                f"its {config_spec.harness} is {harness_version}, and not {wanted}.", f"remove {workspace.root} there"
            )
        await self._perform(workspace, request)
        return Done()

    async def _perform(self, workspace: Workspace, request: RunAttempt) -> None:
        trial_spec, setup = replace(request.trial_spec, workspace=workspace), request.setup
        await self._fetch(
            workspace, Signal.SEND_TASK, workspace.task_folder(trial_spec.task), trial_spec.task.task_digest
        )
        if setup and setup.folder:
            # A config's id covers its folder.
            setup = replace(setup, folder=workspace.cache / "agents" / trial_spec.config.config_id)
            await self._fetch(workspace, Signal.SEND_AGENT, workspace.cache / "agents" / trial_spec.config.config_id)
        folder = trial_spec.folder(request.attempt)
        try:
            async with self._line(request.token) as address:
                with secrets_hidden(()):
                    gateway_session = (
                        _RemoteGatewayLink(self._channel, setup, address, self._is_stopped) if setup else None
                    )
                    await run_harbor_trial(trial_spec, request.attempt, gateway_session)
            await in_thread_shielded(send_folder, self._channel, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def _fetch(self, workspace: Workspace, request: Signal, place: Path, digest: str | None = None) -> None:
        if place.exists():
            return
        self._channel.send(request)
        pieces: list[Chunk] = []
        while not (pieces and pieces[-1].is_last):
            piece = await self._mail.get()
            assert isinstance(piece, Chunk)
            pieces.append(piece)
        with workspace.scratch() as scratch:
            (copy := scratch / "copy").mkdir()
            await in_thread_shielded(unpack, pieces, copy, "tar")
            if digest and await in_thread(folder_digest, copy) != digest:
                raise ValueError("the task that arrived does not have its digest")
            with workspace.lock("arrivals"):
                if not place.exists():
                    place.parent.mkdir(parents=True, exist_ok=True)
                    copy.rename(place)

    @contextlib.asynccontextmanager
    async def _line(self, token: str | None) -> AsyncIterator[GatewayAddress | None]:
        """A port here that leads to the flow's gateway."""
        if token is None:
            yield None
            return
        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=self._accept, args=[listener], daemon=True).start()
            threading.Thread(target=self._channel.relay.serve, daemon=True).start()
            try:
                yield GatewayAddress(f"http://127.0.0.1:{listener.getsockname()[1]}", token)
            finally:
                with contextlib.suppress(OSError):
                    listener.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):  # closed under it
            self._channel.relay.listen(listener)


def _get_ready(workspace: Workspace, sandbox: SandboxKind, config_spec: ConfigSpec | None) -> str:
    """Gives the version of the agent, if there is one."""
    workspace.require_space()
    PROVIDERS[sandbox].check()
    if config_spec is None:
        return ""
    harness_for(config_spec).install(workspace)
    return harness_for(config_spec).version(workspace)
