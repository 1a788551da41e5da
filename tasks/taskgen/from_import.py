"""Takes imported tasks through their gates in a build."""

from dataclasses import dataclass

from ownbench.schemas.records import SandboxKind, Status, TaskRef, Validation
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.taskgen.result import BuildResult
from ownbench.tasks.validate.imported import validate_imported
from ownbench.warehouse import store
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class ImportedTaskJob:
    workspace: Workspace
    task: TaskRef

    @property
    def task_id(self) -> str:
        return self.task.task_id

    async def run(self) -> BuildResult:
        gates = await validate_imported(self.workspace, TaskFolder(self.workspace.task_folder(self.task)))
        validation = Validation(task=self.task, sandbox=SandboxKind.DOCKER, gates=gates)
        store.write(self.workspace, validation)
        return BuildResult.after(validation, is_reused=False)


def imported_task_jobs(workspace: Workspace, request: BuildRequest) -> list[ImportedTaskJob]:
    """Up to the build's limit, and the approved first: each needs an image of its own."""
    catalog = Catalog.of(workspace)
    statuses = (Status.APPROVED, Status.PENDING, *[Status.INVALID] * request.retry_failures)
    imported = (task.ref for status in statuses for task in catalog.tasks(status) if task.is_imported)
    waiting = [task for task in imported if not catalog.valid_in(task)] if request.takes_imports else []
    chosen = waiting[: request.selection.limit] if request.sandbox is SandboxKind.DOCKER else []
    if left := len(waiting) - len(chosen):
        reporter.get().note(f"{left} imported task(s) wait for another build in Docker; --limit takes more at once.")
    return [ImportedTaskJob(workspace, task) for task in chosen]
