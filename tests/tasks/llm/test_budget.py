import asyncio
from datetime import timedelta

import pytest

from ownbench.schemas.errors import ModelUnavailableError, UsageError
from ownbench.schemas.records import Call, now
from ownbench.schemas.settings import BudgetSettings, Settings
from ownbench.tasks.llm.budget import Budget
from ownbench.tasks.llm.model import model_settings
from ownbench.warehouse import store


def author_call(build_id="this", **fields):
    return Call(role="author", task_id="calc-1", requested_model="a/b", build_id=build_id, **fields)


async def spend(budget, ceiling, usd):
    try:
        async with budget.reserving(ceiling):
            await asyncio.sleep(0)
            budget.record(author_call(cost_usd=usd))
    except ModelUnavailableError as error:
        return str(error)
    return "paid"


def test_calls_in_flight_together_wait_for_room_and_never_pass_the_cap(workspace):
    async def ten_at_once():
        budget = Budget(workspace, BudgetSettings(run_usd=10), "this")
        return await asyncio.gather(*(spend(budget, 4, 1) for _ in range(10)))

    refusal = "the budget is spent ($7.00 of the $10.00 that `run_usd` allows, and the next call may cost $4.00)"
    assert sorted(asyncio.run(ten_at_once())) == ["paid"] * 7 + [refusal] * 3


@pytest.mark.parametrize(
    ("caps", "outcome"),
    [
        ({"run_usd": 4}, "paid"),
        ({"run_usd": 3.5}, "$3.00 of the $3.50 that `run_usd`"),
        ({"month_usd": 14}, "paid"),
        ({"month_usd": 13.5}, "$13.00 of the $13.50 that `month_usd`"),
    ],
)
def test_the_run_cap_counts_this_builds_calls_and_the_month_cap_counts_this_months(workspace, caps, outcome):
    last_month = now().replace(day=1) - timedelta(days=1)
    for call in (
        author_call(cost_usd=1, ceiling_usd=50),
        author_call(cost_usd=None, ceiling_usd=2),
        author_call(None, trial_id="a trial", cost_usd=10),
        author_call("earlier", cost_usd=100, recorded_at=last_month),
    ):
        store.write(workspace, call)
    assert outcome in asyncio.run(spend(Budget(workspace, BudgetSettings(**caps), "this"), 1, 1))


def test_a_budget_on_a_model_with_no_price_is_refused():
    reviewer, budget = {"model": "openai/in-house"}, {"month_usd": 5}
    with pytest.raises(UsageError, match="no price is known for openai/in-house"):
        model_settings(Settings(reviewer=reviewer, budget=budget))
    priced = reviewer | {"prices_per_mtok": {"input_usd": 0, "output_usd": 0}}
    assert list(model_settings(Settings(reviewer=priced, budget=budget))) == ["reviewer"]
    assert list(model_settings(Settings(reviewer=reviewer))) == ["reviewer"]


@pytest.mark.parametrize("key", ["", "sk-one\nsk-two"])
def test_a_key_that_could_not_be_sent_is_refused_before_any_work(monkeypatch, key):
    monkeypatch.setenv("OUR_KEY", key)
    with pytest.raises(UsageError, match="OUR_KEY, which should hold the author's key"):
        model_settings(Settings(author={"model": "openai/gpt-4o", "key_variable": "OUR_KEY"}))
