from collections import Counter

from ownbench.schemas.records import SandboxKind, Status
from ownbench.schemas.requests import Selection
from ownbench.tasks.curation.decisions import decide
from ownbench.tasks.taskgen.quota import DifficultyQuota
from ownbench.tasks.taskgen.search import NOT_NEEDED, CandidateSearch
from support.records import add_task
from support.stages import configure

TIERS = {"e": "easy", "m": "medium", "h": "hard"}


def test_a_quota_draws_only_what_it_lacks_and_comes_back_to_what_it_passed_over():
    source = iter(["e1", "e2", "m1", "e3", "h1", "h2", "e4"])
    quota = DifficultyQuota({"easy": 2, "hard": 1}, source, lambda item: TIERS[item[0]])
    assert quota.next_round(Counter()) == ["e1", "e2", "h1"]
    assert quota.next_round(Counter(easy=1, hard=1)) == ["e3"]
    assert quota.next_round(Counter(easy=2, hard=1)) == []
    assert (quota.passed_over(), list(source)) == (["m1"], ["h2", "e4"])


def test_a_search_goes_on_past_failed_and_rejected_tasks_until_history_runs_out(workspace, repo):
    for number in (1, 2, 3):
        repo.work(f"Add one (#{number})", f"m{number}")
    repo.commit("Add more (#4)", {"more.py": "x = 1\n" * 30, "tests/test_more.py": ""})
    configure(workspace, repo)
    search = CandidateSearch(workspace, "calc", Selection(tiers={"easy": 2}))

    def numbers(found):
        return [change.pull.number for change in found.changes]

    assert numbers(search.next_round()) == [3, 2]
    add_task(workspace, "calc-3", valid=False)
    add_task(workspace, "calc-2")
    decide(workspace, ["calc-2"], Status.REJECTED, "unfair")
    assert numbers(search.next_round()) == [1]
    add_task(workspace, "calc-1")
    last = search.next_round()
    assert (numbers(last), [(pull.number, why) for pull, why in last.rejections]) == ([], [(4, NOT_NEEDED)])
    assert list(search.shortfalls()) == ["calc gave 1 of the 2 easy tasks asked for, and has no more candidates."]


def test_a_task_fills_a_place_only_in_the_sandbox_where_it_is_valid(workspace, repo):
    for number in (1, 2):
        repo.work(f"Add one (#{number})", f"m{number}")
    configure(workspace, repo)
    add_task(workspace, "calc-2", sandbox="local")
    for sandbox, still_needed in ((SandboxKind.LOCAL, 0), (SandboxKind.DOCKER, 1)):
        search = CandidateSearch(workspace, "calc", Selection(tiers={"easy": 1}), sandbox)
        search.next_round()
        assert len(search.next_round().changes) == still_needed


def test_an_edited_task_fills_its_place_without_being_built_again(workspace, repo):
    for number in (1, 2, 3):
        repo.work(f"Add one (#{number})", f"m{number}")
    configure(workspace, repo)
    add_task(workspace, "calc-3", valid=False)
    add_task(workspace, "calc-2")
    assert not CandidateSearch(workspace, "calc", Selection(tiers={"easy": 1})).next_round({"calc-3", "calc-2"}).changes
