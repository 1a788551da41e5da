"""Keeps model calls within the budget, however many are in flight."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from ownbench.schemas.errors import ModelUnavailableError
from ownbench.schemas.records import Call, now
from ownbench.schemas.settings import BudgetSettings
from ownbench.warehouse import store
from ownbench.warehouse.analysis.format import dollars
from ownbench.warehouse.load.compaction import spending
from ownbench.warehouse.store.run_files import TRIALS, is_compact
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Cap:
    """Holds one limit from the `[budget]` settings, and how much of it has been spent."""

    setting: Literal["month_usd", "run_usd"]
    limit_usd: float
    spent_usd: float

    def __str__(self) -> str:
        return f"{dollars(self.spent_usd)} of the {dollars(self.limit_usd)} that `{self.setting}` allows"


class Budget:
    """Tracks what one build or run spends on model calls, and enforces the `[budget]` limits.

    The build or run holds the workspace's lock, so no other process records calls meanwhile.
    """

    def __init__(
        self, workspace: Workspace, caps: BudgetSettings, scope_id: str, since: datetime | None = None
    ) -> None:
        """Loads the spending so far. For a run, `scope_id` is the run's id and `since` is when it first started."""
        self.workspace, self.caps, self.scope_id = workspace, caps, scope_id
        self._own_usd = 0.0
        self._usd_by_month: dict[datetime, float] = defaultdict(float)
        self._reserved: list[float] = []
        self._call_ended = asyncio.Condition()
        self._refusal_reason: str | None = None
        self._unfinished_records: dict[str, Path] = {}
        start = _month_of(since or now())
        for call in store.Reader(workspace).read_calls(start).values() if caps.is_set else ():
            self.count(call)
        for run in filter(is_compact, workspace.run_folders()) if caps.month_usd is not None else ():
            if (run / TRIALS).stat().st_mtime >= start.timestamp():
                for month, usd in spending(run):
                    self._usd_by_month[month] += usd

    def require_unspent(self) -> None:
        """Raises once any call has been refused, so that no money goes on work that cannot be finished."""
        if self._refusal_reason:
            raise ModelUnavailableError(self._refusal_reason)

    @asynccontextmanager
    async def reserving(self, usd: float) -> AsyncIterator[None]:
        """Reserves the most that a call can cost, waiting for calls in flight if they may leave room, or raises."""
        async with self._call_ended:
            await self._call_ended.wait_for(lambda: not (self._reserved and self.shortfall(usd)))
            self._refusal_reason = self._refusal_reason or self.shortfall(usd)
            self.require_unspent()
        try:
            with self.reserved(usd):
                yield
        finally:
            async with self._call_ended:
                self._call_ended.notify_all()

    @contextmanager
    def reserved(self, usd: float) -> Iterator[None]:
        """Counts this amount as in flight for the length of the block, without checking that it fits."""
        self._reserved.append(usd)
        try:
            yield
        finally:
            self._reserved.remove(usd)

    def record(self, call: Call) -> None:
        """Stores a finished call and counts its cost."""
        self.write(call)
        self.count(call)

    def write(self, call: Call) -> None:
        """Stores a call made outside any trial. The record of its end replaces the one written when it was sent."""
        if call.call_id in self._unfinished_records:
            store.write_atomically(self._unfinished_records.pop(call.call_id), call.model_dump_json(indent=2) + "\n")
        elif call.call_id:
            self._unfinished_records[call.call_id] = store.write(self.workspace, call)
        else:
            store.write(self.workspace, call)

    def count(self, call: Call) -> None:
        """Adds a call's cost to its month's total and, if it belongs to this build or run, to that total too."""
        self._usd_by_month[_month_of(call.recorded_at)] += call.counted_usd
        if self.scope_id in (call.build_id, call.run_id):
            self._own_usd += call.counted_usd

    def shortfall(self, usd: float) -> str | None:
        """Says which cap a call of this cost might exceed, counting the calls in flight. Returns None if it fits."""
        for cap in self._caps():
            if cap.spent_usd + sum(self._reserved) + usd > cap.limit_usd:
                return f"the budget is spent ({cap}, and the next call may cost {dollars(usd)})"
        return None

    def reached(self) -> Cap | None:
        """Returns the cap that the finished calls have used up, if there is one."""
        return next((cap for cap in self._caps() if cap.spent_usd >= cap.limit_usd), None)

    def _caps(self) -> Iterator[Cap]:
        if self.caps.month_usd is not None:
            yield Cap("month_usd", self.caps.month_usd, self._usd_by_month[_month_of(now())])
        if self.caps.run_usd is not None:
            yield Cap("run_usd", self.caps.run_usd, self._own_usd)


def _month_of(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
