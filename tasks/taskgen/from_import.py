"""Validates the Harbor tasks that were imported."""

from dataclasses import dataclass

from ownbench.schemas.records import SandboxKind, Status, TaskRef, Validation
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.taskgen.result import BuildResult
from ownbench.tasks.validate.imported import validate_imported
from ownbench.warehouse import store
from ownbench.warehouse.analysis.format import agreeing, counted
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class ImportedTaskJob:
    """Validates one imported task in Docker, and records the result."""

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
    """Returns a job for each imported task that is not yet validated, the approved ones first.

    Each task needs an image of its own, so there are no more jobs than the build's limit.
    """
    catalog = Catalog.of(workspace)
    statuses = (Status.APPROVED, Status.PENDING, *[Status.INVALID] * request.retry_failures)
    imported = (task.ref for status in statuses for task in catalog.tasks(status) if task.is_imported)
    waiting = [task for task in imported if not catalog.valid_in(task)] if request.takes_imports else []
    chosen = waiting[: request.selection.limit] if request.sandbox is SandboxKind.DOCKER else []
    if left := len(waiting) - len(chosen):
        tasks = f"{counted(left, 'imported task')} still {agreeing(left, 'needs', 'need')}"
        reporter.get().note(f"{tasks} a build in Docker. A higher --limit validates more at once.")
    return [ImportedTaskJob(workspace, task) for task in chosen]
