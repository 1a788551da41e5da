"""Writes a static site, which holds nothing private that was not asked for."""

import shutil
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Status
from ownbench.tasks.runtime.text import read_text
from ownbench.warehouse.analysis.scope import Scope
from ownbench.warehouse.store import write_atomically
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace
from ownbench.web.disclosure import Kind
from ownbench.web.report import report_page, results_of

MARKER = ".ownbench-site"
"""Lists the tasks that were written."""
_THE_HOSTS = {".git", ".github", "CNAME", "README.md", "LICENSE", ".DS_Store"}


@dataclass(frozen=True)
class Site:
    pages: dict[str, str]
    tasks: dict[str, Path]

    def sizes(self) -> dict[str, int]:
        sizes = {name: len(text.encode()) for name, text in self.pages.items() if text}
        for task_id, folder in self.tasks.items():
            sizes[f"tasks/{task_id}/"] = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        return sizes

    def write(self, out: Path) -> None:
        """Tasks that an earlier site held are removed, since they may no longer be asked for."""
        if out.exists() and not (out / MARKER).exists() and {path.name for path in out.iterdir()} - _THE_HOSTS:
            raise UsageError(f"{out} holds files that `publish` did not write.", "give --out a new or empty folder")
        earlier = set(read_text(out / MARKER).split())
        present = {folder.name for folder in out.glob("tasks/*")}
        if foreign := (present & self.tasks.keys()) - earlier:
            raise UsageError(f"`publish` did not write {out / 'tasks' / min(foreign)}.", "move it out of the way")
        for task_id in present & earlier:
            shutil.rmtree(out / "tasks" / task_id)
        for name, text in ({MARKER: "\n".join(self.tasks)} | self.pages).items():
            write_atomically(out / name, text)
        for task_id, folder in self.tasks.items():
            shutil.copytree(folder, out / "tasks" / task_id)


def site_of(workspace: Workspace, scope: Scope, kinds: Set[Kind]) -> Site:
    results = results_of(scope)
    approved = Catalog.of(workspace).tasks(Status.APPROVED) if Kind.TASKS in kinds else []
    pages = {
        ".nojekyll": "",  # or GitHub Pages would leave out a task's files that start with `_` or `.`
        "index.html": report_page(workspace, scope, results, kinds, is_public=True),
        "results.json": to_json(results, indent=1, inf_nan_mode="null").decode() + "\n",
    }
    return Site(pages, {task.task_id: workspace.task_folder(task.ref) for task in approved})
