"""The gateway's side of one attempt of a real agent. It stays with the flow, wherever the sandbox is."""

import asyncio
from functools import partial

from harbor.models.task.config import TaskConfig

from ownbench.schemas.records import Role
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.llm.gateway.grant import Stop
from ownbench.tasks.runtime.progress import listener
from ownbench.tasks.agents.harnesses import Line, agent_for
from ownbench.tasks.trial.agent_hooks import Brief, Sighting
from ownbench.tasks.trial.git_remote import HUNG
from ownbench.tasks.run.context import Rig
from ownbench.tasks.trial.spec import Slot
from ownbench.tasks.trial.transcript import actions_in
from ownbench.tasks.trial.observations import Witness
from ownbench.warehouse import store
from ownbench.warehouse.store.run_files import JOURNAL

# An answer that the agent has left is read this much longer, since its cost comes at its end.
GRACE_SECONDS = 60
WAITED = "waited-seconds.txt"


class Desk:
    def __init__(self, rig: Rig, slot: Slot, attempt: int) -> None:
        self._rig, self._slot, self._folder = rig, slot, slot.folder(attempt)
        self._contender = contender = rig.contenders[slot.config.config_id]
        self._ticket = rig.ticket_for(
            contender,
            partial(store.append, self._folder / JOURNAL),
            role=Role.AGENT,
            task_id=slot.task.task_id,
            trial_id=slot.trial_id(attempt),
        )
        self.brief = Brief(contender.cell, contender.files, contender.folder, rig.shadow.picks(slot.task.task_id))
        self.line: Line | None = None
        if self._ticket:
            url = rig.public_url if contender.cell.is_remote else rig.gateway.url
            self.line = Line(str(url).rstrip("/"), self._ticket.token)

    def open(self) -> None:
        if self._ticket:
            config = TaskFolder(self._slot.workspace.task_folder(self._slot.task)).config
            if seconds := TaskConfig.model_validate_toml(config.read_text(encoding="utf-8")).agent.timeout_sec:
                self._ticket.agent_seconds = seconds
            self._rig.gateway.admit(self._ticket)

    async def close(self) -> None:
        if self._ticket:
            await self._rig.gateway.expire(self._ticket)

    async def until_stopped(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._ticket.stopped) if self._ticket else asyncio.Future())

    async def agent_ended(self) -> None:
        if self._ticket:
            await self._rig.gateway.expire(self._ticket, min(GRACE_SECONDS, 2 * self._ticket.patience_seconds))

    def report(self, seen: Sighting) -> None:
        if (ticket := self._ticket) and ticket.waited_seconds:
            store.write_atomically(self._folder / WAITED, f"{ticket.waited_seconds:.3f}\n")
        if ticket and ticket.refused_model:
            listener.get().warn(
                f"{self._slot.config.name} asked for {ticket.refused_model}, which the gateway refused. To allow it, "
                f'add extra_models = ["{ticket.upstream.provider}/{ticket.refused_model}"] to its [[config]].'
            )
        self._witness(seen).keep(self._folder)

    def _witness(self, seen: Sighting) -> Witness:
        pushes = seen.pushes
        hung = f"a push to the sandbox's remote failed: {HUNG}" if any(push.error == HUNG for push in pushes) else None
        if (ticket := self._ticket) is None:
            return Witness(fault=hung, pushes=pushes)
        stop, detail = ticket.stopped.result() if ticket.stopped.done() else (None, None)
        if stop is Stop.CONFIG:
            self._rig.stop_config(self._contender, ticket)
        cut_off = "the sandbox lost its way to the gateway" if seen.was_cut_off else None
        # From a remote sandbox, nothing else shows whether the gateway could be reached.
        must_call = agent_for(self._contender.cell).always_calls or self._contender.cell.is_remote
        never_began = must_call and not (stop or ticket.answers or ticket.setback)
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
