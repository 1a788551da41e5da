"""Keeps model calls within the budget, however many are in flight."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ownbench.schemas.errors import ModelUnavailableError
from ownbench.schemas.records import Call, now
from ownbench.schemas.settings import BudgetSettings
from ownbench.warehouse import store
from ownbench.warehouse.workspace import Workspace


class Budget:
    """One build's view of the ledger of calls. The build holds the workspace's lock, so nobody else adds to it."""

    def __init__(self, workspace: Workspace, caps: BudgetSettings, build_id: str) -> None:
        self.workspace, self.caps, self.build_id = workspace, caps, build_id
        self._calls = list(store.Reader(workspace).read(Call).values()) if caps.is_set else []
        self._reserved: list[float] = []
        self._call_ended = asyncio.Condition()
        self._refusal: str | None = None

    def require_unspent(self) -> None:
        """After one call is refused so are all, or what is left would go on work that cannot be finished."""
        if self._refusal:
            raise ModelUnavailableError(self._refusal)

    @asynccontextmanager
    async def reserving(self, usd: float) -> AsyncIterator[None]:
        """Holds back the most that a call can cost, waiting for those in flight if they may leave room."""
        async with self._call_ended:
            await self._call_ended.wait_for(lambda: not (self._reserved and self._shortfall(usd)))
            self._refusal = self._refusal or self._shortfall(usd)
            self.require_unspent()
            self._reserved.append(usd)
        try:
            yield
        finally:
            self._reserved.remove(usd)
            async with self._call_ended:
                self._call_ended.notify_all()

    def record(self, call: Call) -> None:
        store.write(self.workspace, call)
        self._calls.append(call)

    def _shortfall(self, usd: float) -> str | None:
        month = now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        for name, cap, calls in (
            ("month_usd", self.caps.month_usd, (call for call in self._calls if call.recorded_at >= month)),
            ("run_usd", self.caps.run_usd, (call for call in self._calls if call.build_id == self.build_id)),
        ):
            if cap is not None and (spent := sum(map(_counted_usd, calls))) + sum(self._reserved) + usd > cap:
                return (
                    f"the budget is spent (${spent:.2f} of `{name}` = {cap:g}, and the next call may cost ${usd:.2f})"
                )
        return None


def _counted_usd(call: Call) -> float:
    return (call.ceiling_usd or 0) if call.cost_usd is None else max(call.cost_usd, 0)
