import random
from math import sqrt
from statistics import mean, stdev

import duckdb
import pytest
from pytest import approx  # noqa: PT013

from ownbench.schemas.records import Candidate
from ownbench.tasks.curation.decisions import decide
from ownbench.warehouse import query, read_sql, store
from support.records import START, add_run, add_task
from support.stages import ask


def board(workspace, *run_ids, **options):
    with query.connect(workspace) as database:
        return {row["name"]: row for row in query.standings(database, run_ids, **options)}


def test_each_task_weighs_the_same_and_both_intervals_follow_their_formulas(workspace):
    add_run(workspace, {"a": {"t1": "1 1 1 1", "t2": "1 0 t h", "t3": "1 0"}})
    row = board(workspace)["a"]
    assert (row["tasks"], row["trials"], row["hack_rate"]) == (3, 10, 0.1)
    assert row["accuracy"] == approx((1 + 0.25 + 0.5) / 3)
    assert row["rerun_margin"] == approx(1.96 / 3 * sqrt(0 + 0.25 * 0.75 / 3 + 0.5 * 0.5 / 1))
    padded = [1, 0.25, 0.5, 0, 0, 1, 1]
    margin = 1.96 * stdev(padded) / sqrt(len(padded))
    assert (row["task_low"], row["task_high"]) == approx((mean(padded) - margin, mean(padded) + margin))
    (past,) = ask(workspace, "FROM history")
    assert {name: row[name] for name in past.keys() & row.keys()} == {
        name: past[name] for name in past.keys() & row.keys()
    }
    assert ask(workspace, "FROM leaderboard") == [row]


def test_one_repeat_gives_no_rerun_margin_and_a_perfect_score_still_has_an_interval(workspace):
    add_run(workspace, {"a": {f"t{n}": "1" for n in range(10)}})
    row = board(workspace)["a"]
    assert (row["accuracy"], row["rerun_margin"], row["task_high"]) == (1, None, 1)
    assert row["task_low"] == approx(0.6669, abs=1e-4)


def test_a_task_left_with_one_trial_varies_like_the_others(workspace):
    add_run(workspace, {"a": {"t1": "1 0", "t2": "1 e"}})
    assert board(workspace)["a"]["rerun_margin"] == approx(1.96 / 2 * sqrt(0.25 + 0.5))


def test_environment_errors_are_not_scored_but_are_counted_and_paid_for(workspace):
    add_run(workspace, {"a": {"t": "1 e1 eee c"}}, costs={"a": 2})
    row = board(workspace)["a"]
    assert (row["accuracy"], row["trials"], row["env_errors"]) == (1, 2, 4)
    assert (row["cost_per_task_usd"], row["total_cost_usd"]) == (2, 14)
    assert ask(workspace, "SELECT avg(score) AS mean, count(*) AS n FROM scored_trials") == [{"mean": 1, "n": 2}]
    assert board(workspace, errors_as_failures=True)["a"]["accuracy"] == approx(2 / 3)


def test_an_unknown_cost_is_null_and_never_averaged_as_zero(workspace):
    add_run(workspace, {"a": {"t1": "1", "t2": "1"}, "b": {"t1": "1", "t2": "1"}}, costs={("a", "t1"): 3})
    costs = {
        name: (r["cost_per_task_usd"], r["cost_coverage"], r["total_cost_usd"]) for name, r in board(workspace).items()
    }
    assert costs == {"a": (3, 0.5, 3), "b": (None, 0, None)}


def test_configs_are_ranked_from_their_latest_runs_on_the_tasks_in_common(workspace):
    first = add_run(workspace, {"a": {"t1": "0", "t2": "0"}, "b": {"t1": "1", "t2": "0"}})
    second = add_run(workspace, {"a": {"t1": "1"}}, day=1)
    add_run(workspace, {"a": {"t1": "c"}}, day=2)
    facts = {
        name: (r["run_id"], r["accuracy"], r["tasks"], r["tasks_left_out"]) for name, r in board(workspace).items()
    }
    assert facts == {"a": (second, 1, 1, 0), "b": (first, 1, 1, 1)}
    assert [row["accuracy"] for row in board(workspace, first).values()] == [0.5, 0]
    assert board(workspace, first, second)["a"]["accuracy"] == 0.25


def test_versions_of_a_task_are_never_compared_with_each_other(workspace):
    add_run(workspace, {"a": {"t": "1"}})
    add_task(workspace, "t", revision=1)
    add_run(workspace, {"b": {"t": "0"}}, day=1)
    assert [(row["accuracy"], row["on_common_tasks"]) for row in board(workspace).values()] == [(1, False), (0, False)]


def test_a_config_with_no_scored_trial_has_no_accuracy_and_takes_nothing_from_the_others(workspace):
    add_run(workspace, {"a": {"t": "1"}, "b": {"t": "eee"}})
    rows = board(workspace)
    assert (rows["a"]["accuracy"], rows["b"]["accuracy"], rows["b"]["task_low"], rows["b"]["env_errors"]) == (
        1,
        None,
        None,
        3,
    )


def test_the_frontier_leaves_out_the_beaten_the_unpriced_and_the_baselines(workspace):
    results = {"cheap": "1 0", "strong": "1 1", "beaten": "1 0", "unpriced": "1 1", "oracle": "1 1"}
    costs = {"cheap": 1, "strong": 5, "beaten": 2, "oracle": 0}
    add_run(workspace, {name: {"t": repeats} for name, repeats in results.items()}, costs=costs)
    assert [row["name"] for row in ask(workspace, "FROM pareto")] == ["cheap", "strong"]


@pytest.mark.parametrize("tasks", [10, 20, 50])
@pytest.mark.parametrize("shape", [(0.3, 0.3), (0.9, 0.1), (2, 2)])
def test_the_task_interval_covers_the_truth(tasks, shape):
    chance, database = random.Random(1), duckdb.connect()
    database.execute(read_sql("statistics"))
    shares = [chance.binomialvariate(5, chance.betavariate(*shape)) / 5 for _ in range(1000 * tasks)]
    (coverage,) = database.execute(
        """
        SELECT avg(covers::DOUBLE) FROM (
            SELECT $truth BETWEEN task_low_95(p) AND task_high_95(p) AS covers
            FROM (SELECT unnest(string_split($shares, ' '))::DOUBLE AS p, unnest(range($count)) % 1000 AS sample)
            GROUP BY sample
        )
        """,
        {"truth": shape[0] / sum(shape), "shares": " ".join(map(str, shares)), "count": len(shares)},
    ).fetchone()
    assert coverage >= 0.93


def test_pooled_runs_count_a_task_once_in_its_latest_version(workspace):
    first = add_run(workspace, {"a": {"t": "0"}})
    add_task(workspace, "t", revision=1)
    row = board(workspace, first, add_run(workspace, {"a": {"t": "1"}}, day=1))["a"]
    assert (row["tasks"], row["accuracy"], row["tasks_left_out"]) == (1, 1, 1)


@pytest.mark.slow
def test_every_version_of_a_rejected_task_leaves_the_results_until_it_is_approved(workspace):
    first = add_run(workspace, {"a": {"fair": "1", "unfair": "e0"}}, costs={"a": 1})
    add_task(workspace, "unfair", revision=1)
    add_run(workspace, {"a": {"fair": "1", "unfair": "e0"}}, day=1, costs={"a": 1})
    decide(workspace, ["unfair"], "rejected", "it needs a private name")
    for row in (board(workspace)["a"], board(workspace, first)["a"], *ask(workspace, "FROM history")):
        assert (row["accuracy"], row["tasks"], row["env_errors"], row["total_cost_usd"]) == (1, 1, 0, 3)
    for view in ("scored_trials", "task_results", "task_health"):
        assert ask(workspace, f"SELECT DISTINCT task_id FROM {view}") == [{"task_id": "fair"}]
    decide(workspace, ["unfair"], "approved")
    assert board(workspace)["a"]["accuracy"] == 0.5


def test_a_stored_branch_merge_is_in_the_funnel_but_is_not_counted_as_a_pull_request(workspace):
    add_task(workspace, "t", merge_commit="0" * 40)
    reasons = [None, "merges one branch into another", "is a revert", "is a revert"]
    for number, reason in enumerate(reasons):
        pull = {"pr": None, "merge_commit": str(number) * 40, "base_commit": None, "merged_at": START, "title": ""}
        result = {"accepted": False, "reason": reason} if reason else {"accepted": True, "task_id": "t"}
        store.write(workspace, Candidate(repo="calc", **pull, **result))
    assert ask(workspace, "SELECT tasks, examined_prs FROM coverage") == [{"tasks": 1, "examined_prs": 3}]
    assert [row["reason"] for row in ask(workspace, "FROM funnel")] == ["valid task", "is a revert", reasons[1]]
