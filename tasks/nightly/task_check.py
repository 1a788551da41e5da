"""Finds tasks whose reference no longer passes, so that a broken task is not mistaken for a model's regression."""

from dataclasses import dataclass

from ownbench.schemas.records import Retirement, SandboxKind, TaskRef
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.validate.baseline_trial import run_baseline
from ownbench.warehouse import store
from ownbench.warehouse.workspace import Workspace

TRIES = 3
FAILURES_TO_RETIRE = 2


@dataclass(frozen=True)
class Unrunnable:
    """Marks a task whose sandbox fails. A package index outage looks the same, so it is skipped for this night only."""

    task: TaskRef
    reason: str


type TaskProblem = Retirement | Unrunnable


def describe(problem: TaskProblem | None) -> str | None:
    consequence = "is skipped tonight" if isinstance(problem, Unrunnable) else "is retired, and is no longer run"
    return f"{problem.task.task_id} {consequence}: {problem.reason}." if problem else None


@dataclass(frozen=True)
class OracleCheck:
    """Checks that a task's reference solution still passes its hidden tests."""

    workspace: Workspace
    task: TaskRef
    sandbox: SandboxKind

    async def run(self) -> TaskProblem | None:
        """Returns None if the task can be used. Retires the task if its reference fails twice in up to three tries."""
        folder, rewards = TaskFolder(self.workspace.task_folder(self.task)), []
        for tries in range(1, TRIES + 1):
            reward, log = await run_baseline(self.workspace, self.sandbox, folder, "oracle")
            rewards.append(reward)
            failures = sum(found is not None and found < 1 for found in rewards)
            if reward == 1 and not failures:
                return None
            if reward != 1:
                self.workspace.require_space()
                PROVIDERS[self.sandbox].check()
            if failures == FAILURES_TO_RETIRE:
                reason = self._reason(f"failed {failures} of {tries} tries", log)
                store.write(self.workspace, retirement := Retirement(task=self.task, reason=reason))
                return retirement
        return None if 1 in rewards else Unrunnable(self.task, self._reason("could not be run", log))

    def _reason(self, what: str, log: str) -> str:
        return f"its reference {what} in the {self.sandbox} sandbox; the log is {store.keep_log(self.workspace, log)}"
