import random
from itertools import combinations

import pytest

from ownbench.schemas.nights import Alarm, Night
from ownbench.tasks.nightly import summary
from ownbench.tasks.nightly.alarms import Series, TrialScore, detect_alarms
from ownbench.warehouse.analysis import regression


def side(rates, repeats, chance=None, usd=1.0, **facts):
    """With no `chance`, each task has exactly its rate."""

    def attempt(rate, repeat):
        has_passed = chance.random() < rate if chance else repeat < rate * repeats
        return TrialScore(has_passed, usd * (chance.lognormvariate(0, 0.7) if chance else 1), **facts)

    return {(f"t{n}", "digest"): [attempt(rate, r) for r in range(repeats)] for n, rate in enumerate(rates)}


def kinds(tonight, baseline):
    return [alarm.kind for alarm in detect_alarms([Series("a", "id", tonight, baseline)])[1]]


def simulated(chance, name, drop=0.0):
    """As on real benchmarks, most of the 30 tasks nearly always pass or nearly always fail."""
    while not 0.3 < (accuracy := sum(rates := [chance.betavariate(0.3, 0.25) for _ in range(30)]) / 30) < 0.9:
        pass
    tonight = [rate * (1 - drop / accuracy) for rate in rates]
    return Series(name, name, side(tonight, 5, chance), side(rates, 35, chance))


@pytest.mark.slow
def test_quiet_nights_seldom_raise_an_alarm_and_a_drop_of_ten_points_nearly_always_does():
    chance = random.Random(0)
    quiet = [bool(detect_alarms([simulated(chance, name) for name in "abc"])[1]) for _ in range(400)]
    fallen = [detect_alarms([simulated(chance, "a", drop=0.1)])[0][0].verdict == "regressed" for _ in range(400)]
    assert sum(quiet) <= 0.02 * 400
    assert sum(fallen) >= 0.85 * 400


def test_the_chance_is_that_of_dealing_each_tasks_outcomes_out_anew():
    strata = [([1, 1], [0, 1, 0]), ([0, 1, 1], [0, 0]), ([1], [1, 1])]
    sums = [0]
    for tonight, baseline in strata:
        sums = [so_far + sum(hand) for so_far in sums for hand in combinations(tonight + baseline, len(tonight))]
    assert regression.cmh_exact_mid_p(strata) == pytest.approx(sum((n > 5) + (n == 5) / 2 for n in sums) / len(sums))


def test_the_correction_counts_only_configs_that_could_have_raised_an_alarm():
    assert regression.holm({"a": 0.01, "b": 0.015, "oracle": None}) == {"a": 0.02, "b": 0.02, "oracle": 1}


def test_one_failure_of_a_config_that_never_failed_is_no_alarm_and_neither_is_a_rise():
    assert kinds(side([0.8] + [1] * 29, 5), side([1] * 30, 35)) == []
    assert kinds(side([1] * 30, 5), side([0.2] * 30, 35)) == []


def test_new_hard_tasks_and_new_versions_of_old_ones_are_no_regression():
    tonight = side([1] * 5 + [0] * 20, 5)
    baseline = side([1] * 5, 35) | {("t9", "older"): [TrialScore(1)] * 35}
    ((config,), alarms) = detect_alarms([Series("a", "id", tonight, baseline)])
    assert (config.verdict, config.tasks, config.accuracy, alarms) == ("steady", 5, 1, [])


@pytest.mark.parametrize(
    ("tonight", "baseline", "verdict", "has_notice"),
    [
        (side([0], 2), side([1], 2), "too_few_trials", True),
        (side([0, 0], 1), side([1, 1], 1), "too_few_trials", True),
        (side([0.4], 5), side([1], 5), "too_few_trials", True),
        (side([1], 2), side([1], 2), "too_few_trials", False),
        (side([0], 2), side([0], 2), "too_few_trials", False),
        (side([1], 5), side([1], 5), "steady", False),
        (side([0] * 30, 5), side([0] * 30, 35), "steady", False),
    ],
)
def test_a_night_is_steady_only_if_it_could_have_shown_a_large_drop(tonight, baseline, verdict, has_notice):
    configs, alarms = detect_alarms([Series("a", "id", tonight, baseline)])
    night = Night(run_id="run", configs=configs, alarms=alarms)
    assert (configs[0].verdict, alarms, summary.notice(night) is not None) == (verdict, [], has_notice)
    if verdict != "steady":
        assert summary.headline(night) == "Too few trials to tell for a."
        assert "| a | too few trials to tell |" in summary.markdown(night)


def test_a_regression_with_no_flip_names_the_tasks_that_fell_most():
    (alarm,) = detect_alarms([Series("a", "id", side([0.6] + [0.8] * 29, 5), side([1] * 30, 35))])[1]
    assert "No task flipped; fell most: t0 (100% to 60%)" in alarm.detail
    assert alarm.detail.endswith("The manifest shows no change.")


@pytest.mark.parametrize(("usd", "expected"), [(1.1, []), (1.6, ["cost"]), (0.3, [])])
def test_only_a_sure_and_large_rise_in_cost_is_an_alarm(usd, expected):
    chance = random.Random(1)
    assert kinds(side([1] * 30, 5, chance, usd), side([1] * 30, 35, chance)) == expected


@pytest.mark.parametrize(("spoilt", "expected"), [(2, []), (20, ["env_errors"])])
def test_environment_errors_are_an_alarm_of_their_own_and_never_a_regression(spoilt, expected):
    tonight = side([1] * 30, 5)
    for attempts in list(tonight.values())[:spoilt]:
        attempts.append(TrialScore(None))
    assert kinds(tonight, side([1] * 30, 35)) == expected


def test_a_config_with_no_scored_trial_is_a_failure():
    assert kinds({("t0", "digest"): [TrialScore(None)]}, {}) == ["failure"]


@pytest.mark.parametrize(("asked", "answers", "expected"), [("m", "m-1", []), ("m", "m-2", ["model"]), ("n", "n", [])])
def test_a_name_that_answers_as_another_model_is_an_alarm_unless_another_was_asked_for(asked, answers, expected):
    baseline = side([1], 35, asked_model="m", answering_model="m-1")
    assert kinds(side([1], 5, asked_model=asked, answering_model=answers), baseline) == expected


def test_the_words_of_others_stay_text_in_the_summary_and_the_notice():
    detail = "Git said: <img src=x> [see](http://example.com) <!channel> @all |\n# Title"
    night = Night(run_id=None, alarms=(Alarm(kind="shadow_push", detail=detail),))
    assert r"- Git said: \<img src=x\> \[see\](http://example.com) \<\!channel\> @all \| \# Title" in summary.markdown(
        night
    )
    assert not [mark for mark in ("<", "@", "](") if mark in summary.notice(night)[1]]
