"""Imports what a team already has: tables of trials, Harbor jobs and Harbor tasks."""

from pathlib import Path

from ownbench.schemas.errors import UsageError
from ownbench.tasks.importing.harbor_jobs import read_jobs, trial_results
from ownbench.tasks.importing.harbor_tasks import import_tasks, task_folders
from ownbench.tasks.importing.report import ImportReport
from ownbench.tasks.importing.table import read_table
from ownbench.tasks.importing.trials import import_trials
from ownbench.tasks.runtime.templating import render
from ownbench.warehouse.workspace import Workspace


def import_path(workspace_path: Path, path: Path) -> ImportReport:
    """Imports the table, jobs or tasks at `path`. A new workspace is created only once the input has been read."""
    if not path.exists():
        raise UsageError(
            f"there is nothing at {path}.", "give a CSV or Parquet file, or a folder of Harbor jobs or tasks"
        )
    if path.is_dir() and not (results := trial_results(path)):
        if not (folders := task_folders(path)):
            raise UsageError(
                f"{path} holds no Harbor trial (a result.json) and no Harbor task (a task.toml).",
                "give a job's folder, a task's folder, a folder of either, or one CSV or Parquet file",
            )
        return import_tasks(_open_or_create(workspace_path), folders)
    report = ImportReport("trials")
    rows = read_jobs(results, report) if path.is_dir() else read_table(path, report)
    workspace = _open_or_create(workspace_path)
    with workspace.lock("import"):
        import_trials(workspace, rows, path.resolve().name, report)
    return report


def _open_or_create(path: Path) -> Workspace:
    workspace = Workspace.create(path)
    if not workspace.exists:
        workspace.settings_file.write_text(render("ownbench.tasks.admin", "settings.toml.j2"), encoding="utf-8")
    return workspace
