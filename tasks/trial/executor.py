"""Defines what runs an attempt, and the executor that does so on this machine."""

from typing import Protocol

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


class Executor(Protocol):
    """Runs attempts somewhere: on this machine, or on the workers of a cluster."""

    def check(self, sandbox: SandboxKind) -> None:
        """Raises `SandboxUnavailableError` if no trial could start in that sandbox."""

    async def install(self, workspace: Workspace, config_spec: ConfigSpec) -> None:
        """Installs a config's agent, after which its version is known."""

    async def execute(self, trial_spec: TrialSpec, attempt: int, gateway_link: GatewayLink | None) -> TrialResult:
        """Runs one attempt, and leaves its files in the attempt's folder."""


class LocalExecutor(Executor):
    """Runs attempts from this process."""

    def check(self, sandbox: SandboxKind) -> None:
        PROVIDERS[sandbox].check()

    async def install(self, workspace: Workspace, config_spec: ConfigSpec) -> None:
        await in_thread(harness_for(config_spec).install, workspace)

    async def execute(self, trial_spec: TrialSpec, attempt: int, gateway_link: GatewayLink | None) -> TrialResult:
        return await run_harbor_trial(trial_spec, attempt, gateway_link)
