"""Gives one build, run or night the sole use of a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager

from ownbench.warehouse.workspace import Workspace


@contextmanager
def locked_for_work(workspace: Workspace) -> Iterator[Workspace]:
    """Locks the workspace, removes what a killed command left half made, and checks that the disk has room."""
    with workspace.exclusively():
        workspace.sweep_scratch()
        workspace.require_space()
        yield workspace
