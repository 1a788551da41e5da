import random
from itertools import combinations

from ownbench.web.chart import build_chart


def test_no_label_covers_another_and_a_models_efforts_are_joined_in_order():
    chance = random.Random(1)
    rows = [
        {"name": f"agent-{n}-{effort}", "harness": "h", "harness_version": "1", "model": n, "setup_digest": None}
        | {"effort": effort, "cost_per_task_usd": chance.lognormvariate(0, 1), "on_frontier": False}
        | {"accuracy": chance.uniform(0.3, 0.7), "task_low": 0.2, "task_high": 0.8}
        for n in range(15)
        for effort in ("high", "low", "medium")
    ]
    chart = build_chart(rows)
    labels = [point.label for point in chart.points if point.label]
    assert len(labels) >= 40
    assert not any(one.overlaps(other) for one, other in combinations(labels, 2))
    assert [[point.row["effort"] for point in line] for line in chart.effort_lines] == [["low", "medium", "high"]] * 15
