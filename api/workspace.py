"""Defines `Workspace`, through which a program builds tasks, runs trials and reads results.

Prefect, Harbor and Polars take seconds to import, so each method imports what it needs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ownbench.api.requests import Names, names_in, run_request, selection_of
from ownbench.schemas.records import Status
from ownbench.tasks.curation.decisions import approve_pending, decide, pending_with_warnings
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.runtime.text import without_surrogates
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import sync_dataset
from ownbench.warehouse.workspace import Workspace as WorkspaceFolder

if TYPE_CHECKING:
    from ownbench.api.building import BuildSummary
    from ownbench.tasks.run.cost_estimate import RunEstimate


@dataclass(frozen=True)
class Workspace:
    """The folder that holds ownbench's settings, tasks and results. Get one from `ownbench.open` or `ownbench.init`."""

    root: Path

    def build(
        self,
        repo: str | PathLike[str] | None = None,
        *,
        limit: int | None = None,
        pr: Iterable[int] = (),
        easy: int | None = None,
        medium: int | None = None,
        hard: int | None = None,
        since: date | None = None,
        rev: str = "HEAD",
        retry: bool = False,
        sandbox: Literal["docker", "local"] = "docker",
        workers: int | None = None,
        pool: str | None = None,
    ) -> "BuildSummary":
        """Mines merged pull requests, builds a task from each, and validates it.

        `repo` is a name in the settings, or a path or URL to add; by default every repository is built. The other
        arguments are the options of `ownbench build`. With `pool`, the build is submitted to that Prefect work pool,
        and this returns at once. New tasks are pending until they are approved.
        """
        from ownbench.api.building import build

        selection = selection_of(limit, (easy, medium, hard), numbers=tuple(pr), since=since, revision=rev)
        return build(self.root, repo, pool, selection=selection, retry_failures=retry, sandbox=sandbox, workers=workers)

    def approve(self, tasks: Names | None = None, *, with_warnings: bool = False) -> list[str]:
        """Approves tasks, so that runs use them, and returns their ids.

        By default it approves every pending task that has no warning, or every one if `with_warnings` is true.
        """
        folder = self._folder
        if tasks is None:
            catalog = Catalog.of(folder)
            held_back = () if with_warnings else pending_with_warnings(catalog)
            approved = approve_pending(folder, catalog.current.keys() - held_back)
        else:
            decide(folder, approved := list(dict.fromkeys(names_in(tasks))), Status.APPROVED)
        for task_id in sorted(set(approved).intersection(sync_dataset(folder))):
            reporter.get().warn(
                f"{task_id} is approved without its edit in tasks/, which `ownbench build` must validate first."
            )
        return approved

    def reject(self, tasks: Names, reason: str) -> None:
        """Rejects tasks, which leaves them out of every run and result."""
        decide(self._folder, names_in(tasks), Status.REJECTED, without_surrogates(reason))

    def run(
        self,
        configs: Names = (),
        *,
        tasks: Names = (),
        k: int = 5,
        budget_usd: float | None = None,
        race: bool = False,
        resume: bool | str = False,
        sandbox: str = "docker",
        workers: int | None = None,
        confirm: "Callable[[RunEstimate], bool] | None" = None,
    ) -> str:
        """Runs each config k times on each approved task, and returns the run's id.

        `configs` and `tasks` are names in which `*` matches anything; by default all of them run. Repeating a call
        that was cut short resumes its run, as does `resume=True` or `resume=run_id`. If `confirm` is given, it is
        called with the estimate, and the run starts only if it returns true.
        """
        from ownbench.api.running import run

        folder, options = self._folder, {"k": k, "budget_usd": budget_usd, "race": race, "workers": workers}
        return run(folder, run_request(folder, configs, tasks, resume, sandbox, **options), confirm)

    def estimate(
        self,
        configs: Names = (),
        *,
        tasks: Names = (),
        k: int = 5,
        budget_usd: float | None = None,
        race: bool = False,
        resume: bool | str = False,
        sandbox: str = "docker",
    ) -> "RunEstimate":
        """Returns the trials and the likely cost of a run with these arguments, without calling any model."""
        from ownbench.api.running import estimate

        folder = self._folder
        return estimate(
            folder, run_request(folder, configs, tasks, resume, sandbox, k=k, budget_usd=budget_usd, race=race)
        )

    @property
    def _folder(self) -> WorkspaceFolder:
        return WorkspaceFolder.open(self.root)
