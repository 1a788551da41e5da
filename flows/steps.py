"""What the flows share: holding a workspace, loading it, and showing its tables in the Prefect UI.

Every step turns Prefect's cache off: the records decide what is done, and it would turn five repeats into one.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from prefect import task
from prefect.artifacts import acreate_table_artifact
from prefect.cache_policies import NO_CACHE

from ownbench.flows.hosting.logging import logging_too
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.warehouse.load import load
from ownbench.warehouse.load.compaction import compact_runs
from ownbench.warehouse.query import Row
from ownbench.warehouse.store.dataset import sync_dataset
from ownbench.warehouse.workspace import Workspace


@contextlib.contextmanager
def locked_workspace(path: Path) -> Iterator[Workspace]:
    workspace = Workspace.open(path)
    with workspace.exclusively(), logging_too():
        workspace.sweep_scratch()
        workspace.require_space()
        yield workspace


def note(text: str) -> None:
    reporter.get().note(text)


def ready_sandbox(workspace: Workspace, kind: SandboxKind) -> None:
    PROVIDERS[kind].check()
    PROVIDERS[kind].sweep(workspace)
    if kind is SandboxKind.LOCAL:
        note("The local sandbox isolates nothing: the repository's code runs on this machine, as you.")


@task(name="load", task_run_name="load", cache_policy=NO_CACHE, persist_result=False)
async def load_step(workspace: Workspace) -> None:
    if edited := sync_dataset(workspace):
        note(f"Changed by hand in tasks/, and not used until `ownbench build` finds it valid: {', '.join(edited)}.")
    compact_runs(workspace)
    load(workspace)


async def publish(key: str, description: str, rows: Sequence[Row]) -> None:
    await acreate_table_artifact(list(rows), key=key, description=description)
