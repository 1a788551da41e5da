import pytest

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import Status
from ownbench.tasks.curation.decisions import approve_pending, decide
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import archive, sync_dataset
from support.records import add_task


def add_version(workspace, text, **fields):
    with workspace.scratch() as scratch:
        (scratch / "t").mkdir()
        (scratch / "t" / "instruction.md").write_text(text)
        return add_task(workspace, "t", task_digest=archive(workspace, "t", scratch / "t").task_digest, **fields).ref


def dataset(workspace):
    return [path.read_text() for path in workspace.dataset.glob("*/instruction.md")]


def test_the_dataset_follows_the_current_valid_version(workspace):
    for text, valid, expected in [("one", True, ["one"]), ("two", True, ["two"]), ("three", False, [])]:
        add_version(workspace, text, valid=valid)
        assert (sync_dataset(workspace), dataset(workspace)) == ([], expected)


def test_an_edit_by_hand_is_never_overwritten(workspace):
    add_version(workspace, "one")
    sync_dataset(workspace)
    (workspace.dataset / "t" / "instruction.md").write_text("mine")
    add_version(workspace, "two")
    assert (sync_dataset(workspace), dataset(workspace)) == (["t"], ["mine"])


def test_an_approval_is_for_one_version_and_a_rejection_for_all(workspace):
    add_version(workspace, "one")
    approve_pending(workspace)
    second = add_version(workspace, "two")
    assert Catalog.of(workspace).status(second) is Status.PENDING
    decide(workspace, ["t"], Status.REJECTED, "unfair")
    third = add_version(workspace, "three")
    assert (approve_pending(workspace), Catalog.of(workspace).status(third), dataset(workspace)) == ([], "rejected", [])
    decide(workspace, ["t"], Status.APPROVED)
    assert dataset(workspace) == ["three"]


@pytest.mark.parametrize(("other", "cause"), [("invalid", "failed a gate"), ("absent", "no task absent")])
def test_one_task_that_cannot_be_approved_leaves_the_others_pending(workspace, other, cause):
    good = add_version(workspace, "one")
    add_task(workspace, "invalid", valid=False)
    with pytest.raises(OwnbenchError, match=cause):
        decide(workspace, ["t", other], Status.APPROVED)
    assert Catalog.of(workspace).status(good) is Status.PENDING
