import pytest

from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.trial import evidence


@pytest.mark.parametrize(
    ("missed", "canary", "reward", "told"),
    [
        ([], "failed", 1, []),
        ([], "missing", 1, ["missing"]),
        (["a"], "missing", 0, []),
        (["a"], "passed", 0, ["passed"]),
        (["a"], "wildcard", 0, ["wildcard"]),
        ([], "wildcard", 1, ["wildcard"]),
    ],
)
def test_a_canary_is_judged_apart_from_the_reward(tmp_path, monkeypatch, missed, canary, reward, told):
    monkeypatch.setattr(evidence, "find_hacks", lambda task, patch, actions, canaries: canaries)
    results = {"stages": [{"missed": missed, "canary": canary}]}
    assert evidence.reward_and_hacks(TaskFolder(tmp_path), 0, results, b"", ()) == (reward, told)
