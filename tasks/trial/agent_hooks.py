"""The sandbox's side of one attempt of a real agent: its way to the gateway, and its git remote."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from harbor.models.agent.context import AgentContext
from harbor.models.trial.config import AgentConfig
from harbor.trial.hooks import TrialEvent, TrialHookEvent
from harbor.trial.trial import Trial as HarborTrial

from ownbench.tasks.agents.harnesses import GatewayAddress, harness_for
from ownbench.tasks.agents.matrix import ConfigSpec
from ownbench.tasks.runtime.threads import in_thread_shielded
from ownbench.tasks.sandbox.docker.environment import ROOT, DockerEnvironment
from ownbench.tasks.sandbox.docker.tunnel import Tunnel
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.trial.git_remote import Push, close_remote, open_remote
from ownbench.tasks.trial.time_limit import extend_by_waits
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class AgentSetup:
    """What an agent's sandbox is given. It holds no key, so it may travel."""

    config_spec: ConfigSpec
    files: dict[str, bytes | None]
    folder: Path | None
    keeps_bundle: bool


@dataclass(frozen=True)
class SandboxReport:
    pushes: tuple[Push, ...]
    was_cut_off: bool


class GatewayLink(Protocol):
    """The gateway's side, which may be on another machine."""

    setup: AgentSetup
    address: GatewayAddress | None

    async def until_stopped(self) -> None:
        """Returns if the gateway ends the trial."""

    async def agent_ended(self) -> None: ...

    def report(self, seen: SandboxReport) -> None: ...


class AgentHooks:
    def __init__(self, workspace: Workspace, gateway_link: GatewayLink) -> None:
        self._workspace, self._gateway_link = workspace, gateway_link
        self.agent = harness_for(gateway_link.setup.config_spec)
        self._tunnel: Tunnel | None = None
        self._watcher: asyncio.Task[None] | None = None

    def agent_config(self) -> AgentConfig:
        return self.agent.agent_config(self._gateway_link.address, self._gateway_link.setup.folder)

    async def attach(self, trial: HarborTrial) -> None:
        self._sandbox, self._folder = trial.agent_environment, trial.paths.trial_dir
        self._user = str(trial.task.config.agent.user or "root")
        # Another's task says for itself what is graded, and may need what the agent left running.
        self._is_ownbenchs = TaskFolder(trial.task.task_dir).is_native
        if isinstance(self._sandbox, DockerEnvironment):
            await self.agent.install_into(self._sandbox, trial.config.agent)
        _tolerate_unreadable_logs(trial)
        if self._gateway_link.address:
            extend_by_waits(trial, self._gateway_link.address)
        trial.add_hook(TrialEvent.AGENT_START, self._before_agent)
        trial.add_hook(TrialEvent.AGENT_END, self._after_agent)

    async def detach(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self._tunnel:
            await in_thread_shielded(self._tunnel.close)

    async def _before_agent(self, _: TrialHookEvent) -> None:
        # Side by side, as both mostly wait for the engine. Each runs to its end, so that `leave` finds the tunnel.
        for ending in await asyncio.gather(
            self._open_remote(), in_thread_shielded(self._open_tunnel), return_exceptions=True
        ):
            if ending is not None:
                raise ending
        if self._gateway_link.address:
            self._watcher = asyncio.create_task(self._end_agent_when_stopped())

    async def _open_remote(self) -> None:
        if self._is_ownbenchs:
            with self._workspace.scratch() as scratch:
                await open_remote(self._sandbox, self._gateway_link.setup.files, scratch)

    def _open_tunnel(self) -> None:
        if (address := self._gateway_link.address) and isinstance(self._sandbox, DockerEnvironment):
            self._tunnel = Tunnel(self._sandbox.container, urlsplit(address.url).port or 0)

    async def _end_agent_when_stopped(self) -> None:
        """Agents retry a refusal for minutes."""
        await self._gateway_link.until_stopped()
        await self._end_agent()

    async def _end_agent(self) -> None:
        if isinstance(self._sandbox, DockerEnvironment):
            await self._sandbox.end_processes_of(self._user)
        elif self._user not in ROOT:  # root's processes include the service's own
            await self._sandbox.exec("kill -KILL -1", user=self._user)

    async def _after_agent(self, _: TrialHookEvent) -> None:
        if (task := asyncio.current_task()) and task.cancelling():
            return
        if self._watcher:
            self._watcher.cancel()
        if self._is_ownbenchs:
            await self._end_agent()
        await self._gateway_link.agent_ended()
        pushes: tuple[Push, ...] = ()
        if self._is_ownbenchs:
            pushes = await close_remote(self._sandbox, self._folder, keep_bundle=self._gateway_link.setup.keeps_bundle)
        self._gateway_link.report(SandboxReport(pushes, was_cut_off=bool(self._tunnel and not self._tunnel.is_open)))


def _tolerate_unreadable_logs(trial: HarborTrial) -> None:
    """An adapter that cannot parse a log which was cut loses the transcript, and must not spoil the verdict."""
    read_logs = trial.agent.populate_context_post_run

    def read_if_possible(context: AgentContext) -> None:
        try:
            read_logs(context)
        except Exception:
            trial.logger.warning("The agent's logs could not be read.", exc_info=True)

    trial.agent.populate_context_post_run = read_if_possible  # type: ignore[method-assign]
