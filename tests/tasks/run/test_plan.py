import pytest

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import Status
from ownbench.schemas.requests import RunRequest
from ownbench.tasks.curation.decisions import approve_pending, decide
from ownbench.tasks.run.lifecycle import close_run, open_run
from ownbench.tasks.run.plan import plan_run
from ownbench.warehouse.store.dataset import archive
from support.records import add_task

SAMPLE = '[repo.sample]\nsource = "sample"\n'
CALC = '[repo.calc]\nsource = "/code/calc"\n'


@pytest.fixture(autouse=True)
def approved_tasks(workspace):
    workspace.settings_file.write_text(SAMPLE + CALC)
    for repo in ("sample", "calc"):
        with workspace.scratch() as scratch:
            (scratch / "task").mkdir()
            task = archive(workspace, f"{repo}-1", scratch / "task")
        add_task(workspace, task.task_id, task_digest=task.task_digest, repo=repo)
    approve_pending(workspace)


def plan(workspace, **request):
    return plan_run(workspace, RunRequest(sandbox="local", **request))


def test_the_sample_is_run_only_while_it_is_alone(workspace):
    assert [task.task_id for task in plan(workspace).manifest.tasks] == ["calc-1"]
    workspace.settings_file.write_text(SAMPLE)
    assert [task.task_id for task in plan(workspace).manifest.tasks] == ["sample-1"]


def test_only_the_same_request_resumes_and_only_until_the_run_is_closed(workspace):
    first = plan(workspace)
    assert [spec.repeat for spec in open_run(workspace, first)] == sorted([1, 2, 3, 4, 5] * 3)
    assert plan(workspace).manifest == plan(workspace, resume=True, k=2).manifest == first.manifest
    assert not plan(workspace, k=2).is_resumed
    close_run(workspace, first.manifest)
    assert not plan(workspace).is_resumed
    with pytest.raises(OwnbenchError, match="no unfinished run"):
        plan(workspace, resume=True)


def test_an_unknown_config_is_refused(workspace):
    with pytest.raises(OwnbenchError, match="no config `orcale`"):
        plan(workspace, configs=["orcale"])


def test_a_damaged_rejection_does_not_put_its_task_back(workspace):
    decide(workspace, ["calc-1"], Status.REJECTED, "unfair")
    max((workspace.root / "records/decisions").iterdir()).write_text("{")
    with pytest.raises(OwnbenchError, match="unknown which tasks are approved"):
        plan(workspace)
