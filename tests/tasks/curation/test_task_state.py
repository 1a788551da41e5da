"""Tests what happens to tasks that are named after their commit when history is rewritten."""

import pytest

from ownbench.schemas.changes import Change
from ownbench.schemas.records import GateResult, SandboxKind
from ownbench.schemas.requests import Selection
from ownbench.tasks.curation.decisions import decide
from ownbench.tasks.curation.task_state import TaskState
from ownbench.tasks.task_folder import Draft, ExpectedTests, RunnerCall, TaskFolder, write_json
from ownbench.tasks.taskgen.search import CandidateSearch
from ownbench.warehouse.store.catalog import Catalog
from support.records import add_run
from support.repos import FIX, FIXED
from support.stages import ask, build, configure, mined

PASSED = (GateResult(gate="fails_before", passed=True, detail="", seconds=1, log="none.log"),)


def record_all(workspace, repo):
    """Records each candidate as a build would, without running its tests, and returns the usable tasks' ids."""
    configure(workspace, repo)
    CandidateSearch(workspace, "calc", Selection()).record_repo_stats()
    for pull, change in mined(workspace, repo):
        if isinstance(change, Change):
            with workspace.scratch() as scratch:
                task = TaskFolder(scratch / "task")
                for path, patch in ((task.reference, change.reference), (task.hidden_tests, change.hidden_tests)):
                    path.parent.mkdir(parents=True)
                    path.write_bytes(patch)
                stage = RunnerCall(project=".", name="all", arguments=(), seconds=1, fail_to_pass=change.test_paths)
                write_json(task.expected_file, ExpectedTests(stages=(stage,)))
                task_state = TaskState.open(workspace, Catalog.of(workspace), "calc", pull)
                task_state.record(Draft(task, "python", "easy", ()), "", SandboxKind.LOCAL, PASSED, {})
    return {task.task_id for task in Catalog.of(workspace).tasks("pending", "approved")}


def named(*commits):
    return {f"calc-{commit[:8]}" for commit in commits}


def amend(repo, message, files=()):
    repo.write(dict(files))
    repo.git("commit", "--all", "--amend", "--message", message)
    return repo.git("rev-parse", "HEAD")


def test_an_amended_commit_replaces_its_task_and_the_old_one_returns_with_its_commit(workspace, repo):
    first = repo.commit("Fix add", FIX)
    record_all(workspace, repo)
    repo.branch("backup")
    repo.switch("main")
    second = amend(repo, "Make add add", {"calc.py": FIXED.replace("a + b", "b + a")})
    assert record_all(workspace, repo) == named(second)
    repo.git("reset", "--hard", first)
    assert record_all(workspace, repo) == named(first)
    amend(repo, "Fix add (#7)")
    assert record_all(workspace, repo) == {"calc-7"}


def test_a_rebase_replaces_only_the_same_work_and_a_rejection_stays(workspace, repo):
    start = repo.git("rev-parse", "HEAD")
    dropped, kept, rejected = (repo.work("Update", name) for name in ("dropped", "kept", "rejected"))
    assert record_all(workspace, repo) == named(dropped, kept, rejected)
    decide(workspace, list(named(rejected)), "rejected", "it is unfair")
    repo.git("reset", "--hard", start)
    repo.commit("Write the docs", {"README": "Adds."})
    _, kept = repo.work("Add one", "rejected"), repo.work("Add another", "kept")
    assert record_all(workspace, repo) == named(dropped, kept)


def test_one_commit_that_squashes_two_replaces_both(workspace, repo):
    repo.work("Add one", "one"), repo.work("Add two", "two")
    record_all(workspace, repo)
    repo.git("reset", "--soft", "HEAD~2")
    both = repo.commit("Add both")
    assert record_all(workspace, repo) == named(both)


@pytest.mark.slow
def test_a_rewritten_task_counts_once_and_keeps_its_results_until_its_replacement_has_run(workspace, repo):
    def build_newest():
        configure(workspace, repo)
        CandidateSearch(workspace, "calc", Selection()).record_repo_stats()
        (task_id,) = build(workspace, repo, limit=1)
        return task_id

    repo.commit("Fix add", FIX)
    add_run(workspace, {"a": {(old := build_newest()): "0"}})
    amend(repo, "Make add add")
    new = build_newest()
    assert [folder.name for folder in workspace.dataset.iterdir()] == [new]
    catalog = Catalog.of(workspace)
    assert catalog.reason(catalog.current[old].ref) == f"its commit was rewritten, and {new} replaces it"
    funnel = {row["reason"]: row["candidates"] for row in ask(workspace, "FROM funnel")}
    assert funnel == {"valid task": 1, "replaced by a rewritten commit": 1}
    assert ask(workspace, "SELECT tasks, examined_prs FROM coverage") == [{"tasks": 1, "examined_prs": 1}]
    assert ask(workspace, "SELECT tasks, accuracy FROM leaderboard") == [{"tasks": 1, "accuracy": 0}]
    add_run(workspace, {"a": {new: "1"}}, day=1)
    pooled = ask(workspace, "SELECT tasks, accuracy FROM standings(['run-0', 'run-1'], false)")
    assert pooled == [{"tasks": 1, "accuracy": 1}]
