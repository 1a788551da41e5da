"""Notices a task that has gone bad, before the models are blamed for it."""

from dataclasses import dataclass

from ownbench.schemas.records import Retirement, SandboxKind, TaskRef
from ownbench.tasks.layout import TaskFolder
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.validate.rehearsal import rehearse
from ownbench.warehouse import store
from ownbench.warehouse.workspace import Workspace

TRIES = 3
FAILURES_TO_RETIRE = 2


@dataclass(frozen=True)
class Checkup:
    workspace: Workspace
    task: TaskRef
    sandbox: SandboxKind

    async def run(self) -> Retirement | None:
        """A sandbox that breaks says nothing of the task, and its trials would be environment errors anyway."""
        folder, failures = TaskFolder(self.workspace.task_folder(self.task)), 0
        for tries in range(1, TRIES + 1):
            reward, log = await rehearse(self.workspace, self.sandbox, folder, "oracle")
            if reward == 1 and not failures:
                return None
            if reward != 1:
                self.workspace.require_space()
                PROVIDERS[self.sandbox].check()
            failures += reward is not None and reward < 1
            if failures == FAILURES_TO_RETIRE:
                reason = (
                    f"its reference failed {failures} of {tries} tries in the {self.sandbox} sandbox; "
                    f"the log is {store.keep_log(self.workspace, log)}"
                )
                store.write(self.workspace, retirement := Retirement(task=self.task, reason=reason))
                return retirement
        return None
