"""The flow's side: hands errands to the workers that are fit for them."""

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
from ownbench.tasks.cluster.remote_call import LOST, SAME_VERSION, RemoteCall
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.trial.agent_hooks import GatewayLink
from ownbench.tasks.trial.executor import Executor, LocalExecutor
from ownbench.tasks.trial.spec import TrialSpec
from ownbench.warehouse.workspace import Workspace

CLEARING_UP_SECONDS = 20


class WorkerError(Exception):
    """An attempt was lost with its worker, or broke there."""


class DaskExecutor(Executor):
    def __init__(self, client: distributed.Client, entry: Callable[[str], None], wait_seconds: int) -> None:
        """`entry` is what a worker runs, given a channel's name."""
        self._client, self._entry, self._wait_seconds = client, entry, wait_seconds
        self._unfit: dict[str, WorkerUnusable] = {}

    def check(self, sandbox: SandboxKind) -> None:
        """Each worker checks its own engine before each errand."""

    async def threads(self) -> int:
        return sum((await self._fit_workers()).values())

    async def install(self, workspace: Workspace, config_spec: ConfigSpec) -> None:
        if isinstance(agent := harness_for(config_spec), PyPIHarness):
            try:
                agent.note_version(workspace, (await self._carry_out(Install(config_spec), None)).harness_version)
            except WorkerError as error:
                raise SandboxUnavailableError(
                    f"{config_spec.harness} was not installed: {error}.", "try again"
                ) from error

    async def execute(self, trial_spec: TrialSpec, attempt: int, gateway_link: GatewayLink | None) -> TrialResult:
        if not isinstance(trial_spec.config.sandbox, SandboxKind):  # it is on another machine already
            return await LocalExecutor().execute(trial_spec, attempt, gateway_link)
        setup, address = (gateway_link.setup, gateway_link.address) if gateway_link else (None, None)
        await self._carry_out(RunAttempt(trial_spec, attempt, setup, address.token if address else None), gateway_link)
        return TrialResult.model_validate_json(TrialPaths(trial_spec.folder(attempt)).result_path.read_bytes())

    async def _carry_out(self, request: Request, gateway_link: GatewayLink | None) -> Done:
        while True:
            worker, ending = await self._visit(request, gateway_link)
            match ending:
                case Done():
                    return ending
                case Failed():
                    raise WorkerError(f"on the worker {worker}: {ending.error}")
                case WorkerUnusable():
                    reporter.get().warn(f"the worker {worker} is left out of this run: {ending.cause}")
                    self._unfit[worker] = ending

    async def _visit(self, request: Request, gateway_link: GatewayLink | None) -> tuple[str, Response]:
        name = f"ownbench-{uuid.uuid4().hex}"
        fit = list(await self._fit_workers()) if self._unfit else None
        async with Channel(self._client, name, is_the_flows=True) as channel:
            visit = RemoteCall(channel, request, gateway_link)
            # The name is all that Dask records of it.
            future = self._client.submit(self._entry, name, key=name, workers=fit, allow_other_workers=bool(fit))
            serving, watching = asyncio.create_task(visit.serve()), asyncio.create_task(self._watch(visit, future))
            try:
                await asyncio.wait([serving, watching], return_when=asyncio.FIRST_COMPLETED)
                ending = await (serving if serving.done() else watching)
                channel.has_lost_its_peer = ending is LOST
                return visit.worker, ending
            except asyncio.CancelledError:
                channel.send(Signal.CANCEL)
                await asyncio.wait([serving], timeout=CLEARING_UP_SECONDS if visit.worker else 0)
                raise
            finally:
                serving.cancel()
                watching.cancel()
                await asyncio.gather(serving, watching, return_exceptions=True)
                future.release()

    async def _watch(self, visit: RemoteCall, future: distributed.Future[None]) -> Response:
        """For what the channel cannot tell, or tells only after a long silence."""
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            if visit.worker:
                if visit.worker not in await self._workers():
                    return LOST
            elif future.status in ("error", "cancelled"):
                error = await in_thread(_error_of, future)
                raise SandboxUnavailableError(f"the Dask cluster cannot start a trial: {error}.", SAME_VERSION)
            else:
                await self._fit_workers()

    async def _workers(self) -> dict[str, int]:
        try:
            return dict(await in_thread(self._client.nthreads))
        except (OSError, RuntimeError, AttributeError) as error:  # the last from a client that has closed
            raise SandboxUnavailableError("the Dask scheduler no longer answers.", "start it again") from error

    async def _fit_workers(self) -> dict[str, int]:
        """With their threads. It waits for a cluster that has no worker yet."""
        deadline = time.monotonic() + self._wait_seconds
        while not (workers := await self._workers()):
            reporter.get().note("Waiting for a Dask worker.")
            if time.monotonic() > deadline:
                raise SandboxUnavailableError(
                    f"the Dask cluster has had no worker for {self._wait_seconds} s.",
                    "start one with `dask worker ADDRESS`, or raise `wait_seconds` under [dask]",
                )
            await asyncio.sleep(1)
        if fit := {worker: threads for worker, threads in workers.items() if worker not in self._unfit}:
            return fit
        worker, unfit = next(iter(self._unfit.items()))
        raise SandboxUnavailableError(f"no Dask worker can run a trial. On {worker}, {unfit.cause}", unfit.fix)


def _error_of(future: distributed.Future[None]) -> str:
    try:
        future.result()
    except (Exception, asyncio.CancelledError) as error:
        return " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return "it ended early"
