"""Takes one attempt of a real agent through Harbor's trial: opens its way to the gateway, and closes it."""

import asyncio
from functools import partial
from pathlib import Path

from harbor.models.trial.config import AgentConfig
from harbor.trial.hooks import TrialEvent, TrialHookEvent
from harbor.trial.trial import Trial as HarborTrial

from ownbench.schemas.records import Role
from ownbench.tasks.layout import TaskFolder
from ownbench.tasks.llm.gateway.ticket import Stop
from ownbench.tasks.sandbox.docker_environment import DockerEnvironment
from ownbench.tasks.sandbox.threads import to_the_end
from ownbench.tasks.sandbox.tunnel import Tunnel
from ownbench.tasks.trial.agents.kinds import Line, agent_for
from ownbench.tasks.trial.remote import HUNG, Push, close_remote, open_remote
from ownbench.tasks.trial.rig import Rig
from ownbench.tasks.trial.slots import Slot
from ownbench.tasks.trial.transcript import actions_in
from ownbench.tasks.trial.witness import JOURNAL, Witness
from ownbench.warehouse import store

# An answer that the agent has left is read this much longer, since its cost comes at its end.
GRACE_SECONDS = 60


class Escort:
    def __init__(self, rig: Rig, slot: Slot, attempt: int) -> None:
        self._rig, self._slot = rig, slot
        self._contender = rig.contenders[slot.config.config_id]
        self._agent = agent_for(self._contender.cell)
        self._folder: Path = slot.folder(attempt)
        self._ticket = rig.ticket_for(
            self._contender,
            partial(store.append, self._folder / JOURNAL),
            role=Role.AGENT,
            task_id=slot.task.task_id,
            trial_id=slot.trial_id(attempt),
        )
        self._tunnel: Tunnel | None = None
        self._watcher: asyncio.Task[None] | None = None

    def agent_config(self) -> AgentConfig:
        line = Line(self._rig.gateway.url, self._ticket.token) if self._ticket else None
        return self._agent.agent_config(line, self._contender.folder)

    async def join(self, trial: HarborTrial) -> None:
        assert isinstance(trial.agent_environment, DockerEnvironment)
        self._sandbox = trial.agent_environment
        self._user = str(trial.task.config.agent.user or "root")
        # Another's task says for itself what is graded, and may need what the agent left running.
        self._is_ownbenchs = TaskFolder(trial.task.task_dir).is_ownbenchs
        await self._agent.equip(self._sandbox, trial.config.agent)
        if self._ticket and trial.agent_timeout_sec:
            self._ticket.agent_seconds = trial.agent_timeout_sec
        trial.add_hook(TrialEvent.AGENT_START, self._before_agent)
        trial.add_hook(TrialEvent.AGENT_END, self._after_agent)

    async def leave(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self._ticket:
            await self._rig.gateway.expire(self._ticket)
        if self._tunnel:
            await to_the_end(self._tunnel.close)

    async def _before_agent(self, _: TrialHookEvent) -> None:
        if self._is_ownbenchs:
            with self._slot.workspace.scratch() as scratch:
                await open_remote(self._sandbox, self._contender.files, scratch)
        if self._ticket:
            self._rig.gateway.admit(self._ticket)
            await to_the_end(self._open_tunnel)
            self._watcher = asyncio.create_task(self._end_agent_when_stopped())

    def _open_tunnel(self) -> None:
        self._tunnel = Tunnel(self._sandbox.container, self._rig.gateway.port)

    async def _end_agent_when_stopped(self) -> None:
        """Agents retry a refusal for minutes."""
        assert self._ticket is not None
        await asyncio.shield(asyncio.wrap_future(self._ticket.stopped))
        await self._sandbox.end_processes_of(self._user)

    async def _after_agent(self, _: TrialHookEvent) -> None:
        if (task := asyncio.current_task()) and task.cancelling():
            return
        if self._watcher:
            self._watcher.cancel()
        if self._is_ownbenchs:
            await self._sandbox.end_processes_of(self._user)
        if self._ticket:
            await self._rig.gateway.expire(self._ticket, min(GRACE_SECONDS, 2 * self._ticket.patience_seconds))
        is_shadowed = self._rig.shadow.picks(self._slot.task.task_id)
        pushes = await close_remote(self._sandbox, self._folder, keep_bundle=is_shadowed) if self._is_ownbenchs else ()
        self._witness(pushes).keep(self._folder)

    def _witness(self, pushes: tuple[Push, ...]) -> Witness:
        hung = f"a push to the sandbox's remote failed: {HUNG}" if any(push.error == HUNG for push in pushes) else None
        if (ticket := self._ticket) is None:
            return Witness(fault=hung, pushes=pushes)
        stop, detail = ticket.stopped.result() if ticket.stopped.done() else (None, None)
        if stop is Stop.CONFIG:
            self._rig.stop_config(self._contender, ticket)
        cut_off = None if self._tunnel and self._tunnel.is_open else "the sandbox lost its way to the gateway"
        never_began = self._agent.always_calls and not (stop or ticket.answers or ticket.setback)
        fault = ticket.fault() or cut_off or hung or ("the agent never called its model" if never_began else None)
        self._rig.count_fault(self._slot.config, fault)
        return Witness(
            stop=stop,
            stop_detail=detail,
            fault=fault,
            refusals=tuple(ticket.refusals),
            actions=tuple(actions_in(ticket.tool_calls.values())),
            pushes=pushes,
        )
