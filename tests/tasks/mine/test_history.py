from datetime import date, timedelta

import pytest

from ownbench.schemas.changes import Change
from ownbench.schemas.errors import UsageError
from ownbench.tasks.mine.candidates import count_merged
from ownbench.tasks.mine.history import read_history
from ownbench.tasks.repo.mirror import RepoMirror
from support.stages import mined


def changes(workspace, repo, **selection):
    return [verdict for _, verdict in mined(workspace, repo, **selection) if isinstance(verdict, Change)]


def numbers(workspace, repo, **selection):
    return [change.pull.number for change in changes(workspace, repo, **selection)]


def reasons(workspace, repo, **options):
    return {pull.title: getattr(verdict, "reason", None) for pull, verdict in mined(workspace, repo, **options)}


def test_the_base_is_the_commit_just_before_the_merge(workspace, repo):
    repo.branch("topic")
    repo.work("Add a", "a")
    repo.switch("main")
    moved_on = repo.commit("Meanwhile", {"other.py": "y = 2\n"})
    repo.merge("topic", "Merge pull request #7 from dev/topic\n\nAdd the letter a")
    (change,) = changes(workspace, repo)
    assert (change.pull.number, change.pull.title, change.base_commit) == (7, "Add the letter a", moved_on)
    assert change.reference_paths == ("a.py",)


def test_a_squash_a_merge_and_a_rebase_each_give_the_whole_change_once(workspace, repo):
    repo.work("Add a (#1)", "a")
    for name in ("merged", "rebased"):
        repo.branch(name)
        repo.commit(f"Add {name}", {f"{name}.py": "x = 1\n"})
        repo.commit(f"Test {name}", {f"tests/test_{name}.py": "y = 1\n"})
        repo.switch("main")
    repo.merge("merged", "Merge pull request #2 from dev/merged")
    repo.clock += timedelta(hours=1)
    for commit in ("rebased~", "rebased"):
        repo.clock += timedelta(seconds=1)
        repo.git("cherry-pick", commit)
    assert [(c.pull.number, c.reference_paths, c.test_paths) for c in changes(workspace, repo)] == [
        (None, ("rebased.py",), ("tests/test_rebased.py",)),
        (2, ("merged.py",), ("tests/test_merged.py",)),
        (1, ("a.py",), ("tests/test_a.py",)),
    ]


def test_with_no_numbers_each_commit_is_a_candidate_named_by_its_id(workspace, repo):
    commits = [repo.work(f"Add {name}", name) for name in "ab"]
    assert [c.pull.task_id("calc") for c in changes(workspace, repo)] == [f"calc-{c[:8]}" for c in commits[::-1]]


@pytest.mark.parametrize(
    "subject",
    [
        "Merge branch 'stable'",
        "Merge stable into main (#9)",
        "Merge `stable` into `main` after the release (#9)",
        "Merge remote-tracking branch 'upstream/stable' into sync",
        "Merge pull request #9 from dev/stable",
        "Bring main up to date (#9)",
    ],
)
def test_work_merged_into_a_maintenance_branch_is_found_once(workspace, repo, subject):
    repo.branch("stable")
    on_stable = repo.work("Fix a (#1)", "a")
    repo.branch("topic")
    repo.work("Fix b", "b")
    repo.merge("topic", "Fix b (#2)", into="stable")
    repo.switch("main")
    repo.work("Add c (#3)", "c")
    repo.merge("main", "Merge branch 'main' into stable", into="stable")
    sync = repo.merge("stable", subject)
    assert numbers(workspace, repo) == [3, 2, 1]
    assert changes(workspace, repo)[1].base_commit == on_stable
    verdicts = {pull.merge_commit: verdict for pull, verdict in mined(workspace, repo)}
    assert verdicts[sync].reason == "merges one branch into another"


def test_merged_work_is_counted_once_and_a_merge_of_two_branches_not_at_all(workspace, repo):
    repo.branch("stable")
    repo.branch("topic")
    repo.work("Add a", "a")
    repo.work("Add b", "b")
    repo.merge("topic", "Add a and b (#1)", into="stable")
    repo.switch("main")
    repo.commit("Docs (#2)", {"README.md": "hello"})
    repo.merge("stable", "Merge branch 'stable'")
    repository = RepoMirror.fetch(workspace, str(repo.path))
    assert [count_merged(read_history(repository, repository.resolve(tip))) for tip in ("HEAD", "main~1")] == [3, 2]


def test_a_topic_that_merged_main_and_cites_an_issue_is_one_pull_request(workspace, repo):
    repo.branch("topic")
    repo.work("Fix a (#100)", "a")
    repo.switch("main")
    repo.work("Add b (#1)", "b")
    repo.merge("main", "Merge branch 'main' into topic", into="topic")
    repo.merge("topic", "Merge pull request #2 from someone/topic")
    assert [(c.pull.number, c.reference_paths) for c in changes(workspace, repo)] == [(2, ("a.py",)), (1, ("b.py",))]


@pytest.mark.parametrize(
    ("branch", "message", "number"),
    [
        ("master", "Merge pull request #4 from someone/master\n\nAdd a", 4),
        ("topic", "Merge branch 'topic' into 'main'\n\nAdd a\n\nSee merge request team/calc!4", 4),
        ("topic", "Merged in topic (pull request #4)\n\nAdd a", 4),
        ("topic", "Add a (#3) (#4)", 4),
        ("topic", "Merge branch 'topic'", None),
    ],
)
def test_the_merge_message_of_each_git_host_gives_the_number_and_title(workspace, repo, branch, message, number):
    repo.branch(branch)
    repo.work("Add a", "a")
    repo.merge(branch, message)
    assert [(c.pull.number, c.pull.title) for c in changes(workspace, repo)] == [(number, "Add a")]


def test_everything_that_gives_no_task_has_its_reason(workspace, repo):
    repo.work("Add a (#1)", "a")
    repo.work('Revert "Add z" (#2)', "b")
    repo.work("Backport the fix (#3)", "c")
    repo.work("Fix d (#4)\n\n(cherry picked from commit 1234abc)", "d")
    repo.work("Bump f (#5)", "f", author="dependabot[bot]")
    repo.commit("Docs (#6)", {"README.md": "hello"})
    repo.commit("Only tests (#7)", {"tests/test_more.py": "x = 1"})
    repo.commit("Only source (#8)", {"more.py": "x = 1"})
    assert reasons(workspace, repo) == {
        "Start": "is a first commit",
        "Add a": None,
        'Revert "Add z"': "is a revert",
        "Backport the fix": "is a backport",
        "Fix d": "is a backport",
        "Bump f": "is a bot's update",
        "Docs": "changes no source",
        "Only tests": "changes no source",
        "Only source": "changes no tests",
    }
    assert all(verdict.detail for _, verdict in mined(workspace, repo) if not isinstance(verdict, Change))


def test_a_change_belongs_to_the_listed_projects_that_it_touches(workspace, repo):
    repo.commit("One (#1)", {"api/a.py": "1", "api/tests/test_a.py": "1"})
    repo.commit("Both (#2)", {"api/a.py": "2", "web/b.py": "2", "web/tests/test_b.py": "2"})
    repo.work("Neither (#3)", "c")
    found = {pull.title: verdict for pull, verdict in mined(workspace, repo, projects=["api", "web"])}
    assert [project.path for project in found["One"].projects] == ["api"]
    assert [project.path for project in found["Both"].projects] == ["api", "web"]
    assert found["Neither"].reason == "changes no source"


def test_the_limit_counts_only_changes_to_both_tests_and_source(workspace, repo):
    for number, name in enumerate("abc", start=1):
        repo.work(f"Add {name} (#{number})", name)
        repo.commit(f"Docs (#1{number})", {"README.md": name})
    assert [pull.number for pull, _ in mined(workspace, repo, limit=2)] == [13, 3, 12, 2]


def test_pull_requests_are_picked_by_number_day_and_revision(workspace, repo):
    for number, name in enumerate("abc", start=1):
        repo.clock += timedelta(days=1)
        repo.work(f"Add {name} (#{number})", name)
    assert numbers(workspace, repo, numbers=(1, 3)) == [3, 1]
    assert numbers(workspace, repo, since=date(2024, 6, 3)) == [3, 2]
    assert numbers(workspace, repo, revision="main~1") == [2, 1]
    with pytest.raises(UsageError, match="#44"):
        numbers(workspace, repo, numbers=(44,))


def test_a_number_that_comes_again_is_a_backport_only_with_the_same_title(workspace, repo):
    for name, title in [("a", "Parse dates"), ("b", "Parse dates"), ("c", "Format dates")]:
        repo.work(f"{title} (#40)", name)
    found = [(pull.number, getattr(verdict, "reason", None)) for pull, verdict in mined(workspace, repo)]
    assert found[:3] == [(None, None), (40, "is a backport"), (40, None)]


def test_a_revert_is_known_by_more_than_its_first_word(workspace, repo):
    repo.work("Revert to the default when it is empty (#1)", "a")
    repo.work("Undo b (#2)\n\nThis reverts commit 1234abc.", "b")
    repo.branch("revert-1-a")
    repo.work("Take it out", "c")
    repo.merge("revert-1-a", "Merge pull request #3 from acme/revert-1-a\n\nUndo c")
    assert list(reasons(workspace, repo).values())[:3] == ["is a revert", "is a revert", None]
