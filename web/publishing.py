"""Writes a static site of the results, which includes only the kinds of private text that were asked for."""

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
from ownbench.web.disclosure import PrivateText
from ownbench.web.report import collect_results, report_page

MARKER = ".ownbench-site"
"""The file that marks a folder as a published site, and lists the tasks written to it."""
_HOSTING_FILES = {".git", ".github", "CNAME", "README.md", "LICENSE", ".DS_Store"}


@dataclass(frozen=True)
class Site:
    """Holds a site's pages by file name, and the folders of the tasks to publish by task id."""

    pages: dict[str, str]
    tasks: dict[str, Path]

    def sizes(self) -> dict[str, int]:
        sizes = {name: len(text.encode()) for name, text in self.pages.items() if text}
        for task_id, folder in self.tasks.items():
            sizes[f"tasks/{task_id}/"] = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        return sizes

    def write(self, out: Path) -> None:
        """Writes the site to a folder. Tasks published there earlier are removed, as they may no longer be wanted."""
        if out.exists() and not (out / MARKER).exists() and {path.name for path in out.iterdir()} - _HOSTING_FILES:
            raise UsageError(f"{out} holds files that `publish` did not write.", "give --out a new or empty folder")
        earlier = set(read_text(out / MARKER).split())
        present = {folder.name for folder in out.glob("tasks/*")}
        if foreign := (present & self.tasks.keys()) - earlier:
            raise UsageError(f"`publish` did not write {out / 'tasks' / min(foreign)}.", "move that folder elsewhere")
        for task_id in present & earlier:
            shutil.rmtree(out / "tasks" / task_id)
        for name, text in ({MARKER: "\n".join(self.tasks)} | self.pages).items():
            write_atomically(out / name, text)
        for task_id, folder in self.tasks.items():
            shutil.copytree(folder, out / "tasks" / task_id)


def build_site(workspace: Workspace, scope: Scope, kinds: Set[PrivateText]) -> Site:
    results = collect_results(scope)
    approved = Catalog.of(workspace).tasks(Status.APPROVED) if PrivateText.TASKS in kinds else []
    pages = {
        ".nojekyll": "",  # or GitHub Pages would leave out a task's files that start with `_` or `.`
        "index.html": report_page(workspace, scope, results, kinds, is_public=True),
        "results.json": to_json(results, indent=1, inf_nan_mode="null").decode() + "\n",
    }
    return Site(pages, {task.task_id: workspace.task_folder(task.ref) for task in approved})
