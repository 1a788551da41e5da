"""Where a run's trials take place: on this machine, unless a cluster takes them."""

from harbor.models.trial.result import TrialResult

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.agents.harnesses import harness_for
from ownbench.tasks.agents.matrix import ConfigSpec
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.trial.agent_hooks import GatewayLink
from ownbench.tasks.trial.harbor_trial import run_harbor_trial
from ownbench.tasks.trial.spec import TrialSpec
from ownbench.warehouse.workspace import Workspace


class Executor:
    """This machine, and the base of the cluster."""

    def check(self, sandbox: SandboxKind) -> None:
        """Raises `SandboxUnavailableError` if no trial could start."""
        PROVIDERS[sandbox].check()

    async def install(self, workspace: Workspace, config_spec: ConfigSpec) -> None:
        """After this, the agent can tell its version."""
        await in_thread(harness_for(config_spec).install, workspace)

    async def execute(self, trial_spec: TrialSpec, attempt: int, gateway_link: GatewayLink | None) -> TrialResult:
        return await run_harbor_trial(trial_spec, attempt, gateway_link)


HERE = Executor()
