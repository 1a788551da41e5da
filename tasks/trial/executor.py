"""Where a run's trials take place: on this machine, unless a cluster takes them."""

from harbor.models.trial.result import TrialResult

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.agents.harnesses import agent_for
from ownbench.tasks.trial.agent_hooks import Liaison
from ownbench.tasks.trial.harbor_trial import through_harbor
from ownbench.tasks.agents.matrix import Cell
from ownbench.tasks.trial.spec import Slot
from ownbench.warehouse.workspace import Workspace


class Venue:
    """This machine, and the base of the cluster."""

    def check(self, sandbox: SandboxKind) -> None:
        """Raises `SandboxUnavailableError` if no trial could start."""
        PROVIDERS[sandbox].check()

    async def install(self, workspace: Workspace, cell: Cell) -> None:
        """After this, the agent can tell its version."""
        await in_thread(agent_for(cell).install, workspace)

    async def perform(self, slot: Slot, attempt: int, liaison: Liaison | None) -> TrialResult:
        return await through_harbor(slot, attempt, liaison)


HERE = Venue()
