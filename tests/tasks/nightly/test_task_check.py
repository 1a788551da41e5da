"""Tests the nightly check that a task's reference still passes."""

import asyncio

import pytest

from ownbench.tasks.nightly import task_check
from ownbench.warehouse.store.catalog import Catalog
from support.records import add_task


@pytest.mark.parametrize(
    ("rewards", "finding", "status"),
    [
        ([1], "NoneType", "pending"),
        ([None, 1], "NoneType", "pending"),
        ([0, 1, 1], "NoneType", "pending"),
        ([0, 1, 0], "Retirement", "retired"),
        ([None, None, None], "Unrunnable", "pending"),
    ],
)
def test_two_failures_retire_a_task_and_a_broken_sandbox_only_skips_it(
    workspace, monkeypatch, rewards, finding, status
):
    async def run_baseline(*_):
        return rewards.pop(0), "the log"

    monkeypatch.setattr(task_check, "run_baseline", run_baseline)
    task = add_task(workspace, "t").ref
    found = asyncio.run(task_check.OracleCheck(workspace, task, "local").run())
    assert (type(found).__name__, Catalog.of(workspace).status(task), rewards) == (finding, status, [])
