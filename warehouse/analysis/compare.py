"""Two configs, set against each other on the tasks that they have in common."""

from collections.abc import Iterator
from dataclasses import dataclass

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.warehouse.analysis.scope import Scope
from ownbench.warehouse.query import Row

_CHOICES = {
    "harness": "harness",
    "harness_version": "harness version",
    "model": "model",
    "effort": "effort",
    "setup_digest": "files or options",
    "sandbox": "sandbox",
}
_CONDITIONS = {"trial_usd": "cap per trial", "workers": "concurrency"}


@dataclass(frozen=True)
class Comparison:
    """Differences are A less B."""

    a: str
    b: str
    verdict: str
    winner: str | None
    tasks: int
    a_accuracy: float
    b_accuracy: float
    difference: float
    low: float
    high: float
    p_value: float
    worth_acting_on: float
    more_tasks: int | None
    cost_ratio: float | None
    a_cost_per_task_usd: float | None
    b_cost_per_task_usd: float | None
    a_wins: list[str]
    b_wins: list[str]
    warnings: list[str]


def compare(scope: Scope, first: str, second: str, worth: float) -> Comparison:
    a, b = scope.config(first), scope.config(second)
    if a == b:
        raise UsageError("those are one and the same config.", "name two; `ownbench results` lists them")
    table = scope.narrow([a["config_id"], b["config_id"]])
    pairs = scope.rows(f"FROM comparisons_in('{table}', ?::DOUBLE)", worth)
    if not pairs:
        raise OwnbenchError(
            f"{first} and {second} have no scored version of a task in common.", "run them on the same tasks"
        )
    pair, is_ahead = pairs[0], pairs[0]["a_id"] == a["config_id"]
    sides = {
        row["config_id"]: row
        for row in scope.rows(
            "SELECT config_id, avg(p) AS accuracy, sum(cost_usd * priced) / nullif(sum(priced), 0) AS usd, "
            "sum(priced) / sum(k) AS coverage, list(task_id ORDER BY lead DESC, task_id) FILTER (lead > 0) AS wins "
            f"FROM (SELECT *, p - min(p) OVER (PARTITION BY task_id) AS lead FROM {table}) GROUP BY config_id"
        )
    }
    ours, theirs = sides[a["config_id"]], sides[b["config_id"]]
    names = (first, second) if a["name"] == b["name"] else (a["name"], b["name"])
    partly_priced = [name for name, side in zip(names, (ours, theirs), strict=True) if 0 < side["coverage"] < 1]
    return Comparison(
        a=names[0],
        b=names[1],
        verdict=pair["verdict"],
        winner=names[not is_ahead] if pair["verdict"].startswith("better") else None,
        tasks=pair["tasks"],
        a_accuracy=ours["accuracy"],
        b_accuracy=theirs["accuracy"],
        difference=pair["difference"] if is_ahead else 0 - pair["difference"],
        low=pair["low"] if is_ahead else -pair["high"],
        high=pair["high"] if is_ahead else -pair["low"],
        p_value=pair["p_value"],
        worth_acting_on=worth,
        more_tasks=pair["more_tasks"],
        cost_ratio=ours["usd"] / theirs["usd"] if ours["usd"] is not None and theirs["usd"] else None,
        a_cost_per_task_usd=ours["usd"],
        b_cost_per_task_usd=theirs["usd"],
        a_wins=ours["wins"] or [],
        b_wins=theirs["wins"] or [],
        warnings=[
            *_confounders(a, b, pair["tasks"]),
            *(f"the cost of {name} is known for only some of its trials." for name in partly_priced),
        ],
    )


def _confounders(a: Row, b: Row, common_tasks: int) -> Iterator[str]:
    def differing(labels: dict[str, str]) -> dict[str, str]:
        return {
            key: f"{label} ({a[key] or 'none'}, {b[key] or 'none'})"
            for key, label in labels.items()
            if a[key] != b[key]
        }

    choices = differing(_CHOICES)
    if "harness" in choices:
        choices.pop("harness_version", None)
    if len(choices) > 1:
        yield f"they differ in more than one thing, and any may be the cause: {', '.join(choices.values())}."
    if conditions := differing(_CONDITIONS):
        yield f"they ran under other conditions: {', '.join(conditions.values())}."
    if max(a["own_tasks"], b["own_tasks"]) > common_tasks:
        yield f"they ran {a['own_tasks']} and {b['own_tasks']} tasks; only the {common_tasks} scored for both count."
