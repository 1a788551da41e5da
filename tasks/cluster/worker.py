"""Handles a worker's side of one call from the coordinator."""

import asyncio
import contextlib
import shutil
import socket
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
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
    """Describes the versions that must be the same on the coordinator and on its workers."""
    return f"ownbench {version('ownbench')} with Harbor {version('harbor')}"


async def handle_request(name: str, worker: distributed.Worker) -> None:
    """Opens the named channel, runs the one request that arrives on it, and sends the response."""
    async with Channel(distributed.get_client(), name, is_coordinator=False) as channel:
        channel.send(Hello(worker.address, versions()))
        handler = _RequestHandler(channel)
        working = asyncio.create_task(handler.run())
        watchers = [
            asyncio.create_task(handler.listen()),
            abandoned := asyncio.create_task(_until_abandoned(name, worker)),
        ]
        await asyncio.wait([working, *watchers], return_when=asyncio.FIRST_COMPLETED)
        channel.is_peer_lost = abandoned.done()
        for task in (working, *watchers):
            task.cancel()
        await asyncio.wait(watchers)
        (response,) = await asyncio.gather(working, return_exceptions=True)
        channel.send(
            Failed(f"{type(response).__name__}: {response}") if isinstance(response, BaseException) else response
        )


async def _until_abandoned(name: str, worker: distributed.Worker) -> None:
    """Returns once Dask has cancelled this call. Dask notices a dead coordinator, but cannot stop a thread."""
    while (task := worker.state.tasks.get(name)) and task.state != "cancelled":
        await asyncio.sleep(0.5)


@dataclass
class _RemoteGatewayLink:
    """Implements `GatewayLink` on a worker, by exchanging messages with the coordinator's gateway session."""

    channel: Channel
    setup: AgentSetup
    address: GatewayAddress | None
    is_stopped: asyncio.Event

    async def until_stopped(self) -> None:
        await self.is_stopped.wait()

    async def agent_ended(self) -> None:
        self.channel.send(Signal.AGENT_ENDED)

    def report(self, seen: SandboxReport) -> None:
        self.channel.send(seen)


class _RequestHandler:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._inbox: asyncio.Queue[ChannelMessage] = asyncio.Queue()
        self._is_stopped = asyncio.Event()

    async def listen(self) -> None:
        """Receives messages until the coordinator cancels the call or is lost."""
        while (message := await self._channel.receive()) not in (Signal.CANCEL, Signal.LOST):
            if message is Signal.STOP_AGENT:
                self._is_stopped.set()
            else:
                self._inbox.put_nowait(message)

    async def run(self) -> Response:
        request = await self._inbox.get()
        assert isinstance(request, Install | RunAttempt)
        config: ConfigSpec | None
        if isinstance(request, Install):
            config, sandbox = request.spec, request.spec.sandbox
        else:
            config, sandbox = request.setup.config_spec if request.setup else None, request.spec.config.sandbox
        try:
            workspace = await in_thread(worker_workspace)
            harness_version = await in_thread(_prepare, workspace, SandboxKind(sandbox), config)
        except OwnbenchError as error:
            return WorkerUnusable(error.cause, error.fix)
        if isinstance(request, Install):
            return Done(harness_version)
        if config and harness_version != (wanted := request.spec.config.harness_version):
            cause = f"it has {config.harness} {harness_version}, but this run uses {wanted}."
            return WorkerUnusable(cause, f"remove {workspace.root} on that worker")
        await self._run_attempt(workspace, request)
        return Done()

    async def _run_attempt(self, workspace: Workspace, request: RunAttempt) -> None:
        spec, setup = replace(request.spec, workspace=workspace), request.setup
        await self._fetch(workspace, Signal.SEND_TASK, workspace.task_folder(spec.task), spec.task.task_digest)
        if setup and setup.folder:
            # A config's id includes a hash of the agent's folder, so the id is a safe cache key.
            cached = workspace.cache / "agents" / spec.config.config_id
            await self._fetch(workspace, Signal.SEND_AGENT, cached)
            setup = replace(setup, folder=cached)
        folder = spec.folder(request.attempt)
        try:
            async with self._gateway_address(request.token) as address:
                with secrets_hidden(()):
                    link = _RemoteGatewayLink(self._channel, setup, address, self._is_stopped) if setup else None
                    await run_harbor_trial(spec, request.attempt, link)
            await in_thread_shielded(send_folder, self._channel, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def _fetch(self, workspace: Workspace, signal: Signal, target: Path, digest: str | None = None) -> None:
        """Downloads a folder from the coordinator to `target`, unless it is already there."""
        if target.exists():
            return
        self._channel.send(signal)
        chunks: list[Chunk] = []
        while not (chunks and chunks[-1].is_last):
            chunk = await self._inbox.get()
            assert isinstance(chunk, Chunk)
            chunks.append(chunk)
        with workspace.scratch() as scratch:
            (copy := scratch / "copy").mkdir()
            await in_thread_shielded(unpack, chunks, copy, "tar")
            if digest and await in_thread(folder_digest, copy) != digest:
                raise ValueError("the task's files do not match its digest after the transfer")
            with workspace.lock("arrivals"):
                if not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    copy.rename(target)

    @contextlib.asynccontextmanager
    async def _gateway_address(self, token: str | None) -> AsyncIterator[GatewayAddress | None]:
        """Listens on a local port whose connections are relayed to the coordinator's gateway."""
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
        with contextlib.suppress(OSError):  # the listener was closed
            self._channel.relay.listen(listener)


def _prepare(workspace: Workspace, sandbox: SandboxKind, config: ConfigSpec | None) -> str:
    """Checks the disk and the sandbox, installs the harness, and returns its version ("" for a baseline)."""
    workspace.require_space()
    PROVIDERS[sandbox].check()
    if config is None:
        return ""
    harness_for(config).install(workspace)
    return harness_for(config).version(workspace)
