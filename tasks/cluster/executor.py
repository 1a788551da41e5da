"""Sends attempts and agent installations from the coordinator to Dask workers."""

import asyncio
import time
import uuid
from collections.abc import Callable

import distributed
from harbor.models.trial.paths import TrialPaths
from harbor.models.trial.result import TrialResult

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.agents.harnesses import PyPIHarness, harness_for
from ownbench.tasks.agents.matrix import ConfigSpec
from ownbench.tasks.cluster.channel import HEARTBEAT_SECONDS, Channel
from ownbench.tasks.cluster.messages import Done, Failed, Install, Request, Response, RunAttempt, Signal, WorkerUnusable
from ownbench.tasks.cluster.remote_call import LOST, VERSION_FIX, RemoteCall
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.trial.agent_hooks import GatewayLink
from ownbench.tasks.trial.executor import Executor, LocalExecutor
from ownbench.tasks.trial.spec import TrialSpec
from ownbench.warehouse.workspace import Workspace

CLEANUP_SECONDS = 20


class WorkerError(Exception):
    """A request failed on its worker, or the worker was lost."""


class DaskExecutor(Executor):
    """Runs attempts on a Dask cluster. `entry` is the function that a worker runs, given a channel's name."""

    def __init__(self, client: distributed.Client, entry: Callable[[str], None], wait_seconds: int) -> None:
        self._client, self._entry, self._wait_seconds = client, entry, wait_seconds
        self._unusable: dict[str, WorkerUnusable] = {}

    def check(self, sandbox: SandboxKind) -> None:
        """Does nothing, since each worker checks its own sandbox provider before each request."""

    async def threads(self) -> int:
        """Counts the threads of all usable workers."""
        return sum((await self._usable_workers()).values())

    async def install(self, workspace: Workspace, config_spec: ConfigSpec) -> None:
        if isinstance(harness := harness_for(config_spec), PyPIHarness):
            try:
                harness.note_version(workspace, (await self._call(Install(config_spec), None)).harness_version)
            except WorkerError as error:
                cause = f"{config_spec.harness} could not be installed: {error}."
                raise SandboxUnavailableError(cause, "run the same command again") from error

    async def execute(self, trial_spec: TrialSpec, attempt: int, gateway_link: GatewayLink | None) -> TrialResult:
        if not isinstance(trial_spec.config.sandbox, SandboxKind):  # a remote sandbox needs no worker
            return await LocalExecutor().execute(trial_spec, attempt, gateway_link)
        setup, address = (gateway_link.setup, gateway_link.address) if gateway_link else (None, None)
        await self._call(RunAttempt(trial_spec, attempt, setup, address.token if address else None), gateway_link)
        return TrialResult.model_validate_json(TrialPaths(trial_spec.folder(attempt)).result_path.read_bytes())

    async def _call(self, request: Request, gateway_link: GatewayLink | None) -> Done:
        """Sends a request to one worker after another, until one is able to run it."""
        while True:
            worker, response = await self._call_once(request, gateway_link)
            match response:
                case Done():
                    return response
                case Failed():
                    raise WorkerError(f"the worker {worker} failed: {response.error}")
                case WorkerUnusable():
                    reporter.get().warn(f"the worker {worker} is left out of this run: {response.cause}")
                    self._unusable[worker] = response

    async def _call_once(self, request: Request, gateway_link: GatewayLink | None) -> tuple[str, Response]:
        """Sends a request to whichever worker Dask picks, and returns that worker's address and response."""
        name = f"ownbench-{uuid.uuid4().hex}"
        usable = list(await self._usable_workers()) if self._unusable else None
        async with Channel(self._client, name, is_coordinator=True) as channel:
            call = RemoteCall(channel, request, gateway_link)
            # The request travels over the channel, so Dask records only the channel's name.
            future = self._client.submit(self._entry, name, key=name, workers=usable, allow_other_workers=bool(usable))
            serving, watching = asyncio.create_task(call.serve()), asyncio.create_task(self._watch(call, future))
            try:
                await asyncio.wait([serving, watching], return_when=asyncio.FIRST_COMPLETED)
                response = await (serving if serving.done() else watching)
                channel.is_peer_lost = response is LOST
                return call.worker, response
            except asyncio.CancelledError:
                channel.send(Signal.CANCEL)
                await asyncio.wait([serving], timeout=CLEANUP_SECONDS if call.worker else 0)
                raise
            finally:
                serving.cancel()
                watching.cancel()
                await asyncio.gather(serving, watching, return_exceptions=True)
                future.release()

    async def _watch(self, call: RemoteCall, future: distributed.Future[None]) -> Response:
        """Polls the scheduler for a lost worker or a failed start, which the channel would report late or never."""
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            if call.worker:
                if call.worker not in await self._workers():
                    return LOST
            elif future.status in ("error", "cancelled"):
                error = await in_thread(_error_of, future)
                raise SandboxUnavailableError(f"the Dask cluster cannot start a trial: {error}.", VERSION_FIX)
            else:
                await self._usable_workers()

    async def _workers(self) -> dict[str, int]:
        try:
            return dict(await in_thread(self._client.nthreads))
        except (OSError, RuntimeError, AttributeError) as error:  # a closed client raises AttributeError
            raise SandboxUnavailableError(
                "the Dask scheduler no longer answers.", "restart the scheduler, then run again"
            ) from error

    async def _usable_workers(self) -> dict[str, int]:
        """Returns each usable worker's number of threads. If the cluster has no worker yet, it waits for one."""
        deadline = time.monotonic() + self._wait_seconds
        while not (workers := await self._workers()):
            reporter.get().note("Waiting for a Dask worker.")
            if time.monotonic() > deadline:
                raise SandboxUnavailableError(
                    f"the Dask cluster has had no worker for {self._wait_seconds} s.",
                    "start one with `dask worker ADDRESS`, or raise `wait_seconds` under [dask]",
                )
            await asyncio.sleep(1)
        if usable := {worker: threads for worker, threads in workers.items() if worker not in self._unusable}:
            return usable
        worker, reason = next(iter(self._unusable.items()))
        raise SandboxUnavailableError(f"no Dask worker can run a trial. On {worker}, {reason.cause}", reason.fix)


def _error_of(future: distributed.Future[None]) -> str:
    try:
        future.result()
    except (Exception, asyncio.CancelledError) as error:
        return " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return "the Dask task ended early"
