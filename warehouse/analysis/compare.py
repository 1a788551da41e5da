"""Compares two configs on the tasks that they have in common."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.warehouse import read_sql
from ownbench.warehouse.analysis.format import counted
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


class ComparisonVerdict(StrEnum):
    """What the data shows about the more accurate of two configs. `sql/comparisons.sql` computes it."""

    BETTER = "better"
    SLIGHTLY_BETTER = "better, but by less than is worth acting on"
    EQUIVALENT = "equivalent"
    UNDECIDED = "cannot tell yet"

    @property
    def has_winner(self) -> bool:
        return self in (ComparisonVerdict.BETTER, ComparisonVerdict.SLIGHTLY_BETTER)


@dataclass(frozen=True)
class Comparison:
    """The result of comparing configs A and B. `difference` is A's accuracy minus B's, within `low` to `high`."""

    a: str
    b: str
    verdict: ComparisonVerdict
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
    """Runs a paired t-test on two configs. `worth` is the smallest gap in accuracy that is worth acting on."""
    a, b = scope.config(first), scope.config(second)
    if a == b:
        raise UsageError("both arguments name the same config.", "name two different configs from `ownbench results`")
    by_id = {row["config_id"]: row for row in scope.narrow([a["config_id"], b["config_id"]])}
    pairs = scope.rows("FROM comparisons_in('narrowed', ?::DOUBLE)", worth)
    if not pairs:
        raise OwnbenchError(
            f"{first} and {second} have no scored version of a task in common.", "run them on the same tasks"
        )
    pair, is_ahead = pairs[0], pairs[0]["a_id"] == a["config_id"]
    a_result, b_result = by_id[a["config_id"]], by_id[b["config_id"]]
    a_usd, b_usd = a_result["cost_per_task_usd"], b_result["cost_per_task_usd"]
    verdict, wins = ComparisonVerdict(pair["verdict"]), scope.rows(read_sql("queries/task_wins"))
    names = (first, second) if a["name"] == b["name"] else (a["name"], b["name"])
    part_priced = [name for name, row in zip(names, (a_result, b_result), strict=True) if 0 < row["cost_coverage"] < 1]
    return Comparison(
        a=names[0],
        b=names[1],
        verdict=verdict,
        winner=names[not is_ahead] if verdict.has_winner else None,
        tasks=pair["tasks"],
        a_accuracy=a_result["accuracy"],
        b_accuracy=b_result["accuracy"],
        difference=pair["difference"] if is_ahead else 0 - pair["difference"],
        low=pair["low"] if is_ahead else -pair["high"],
        high=pair["high"] if is_ahead else -pair["low"],
        p_value=pair["p_value"],
        worth_acting_on=worth,
        more_tasks=pair["more_tasks"],
        cost_ratio=a_usd / b_usd if a_usd is not None and b_usd else None,
        a_cost_per_task_usd=a_usd,
        b_cost_per_task_usd=b_usd,
        a_wins=[win["task_id"] for win in wins if win["config_id"] == a["config_id"]],
        b_wins=[win["task_id"] for win in wins if win["config_id"] == b["config_id"]],
        warnings=[
            *_confounders(a, b, pair["tasks"]),
            *(f"the cost of {name} is known for only some of its trials." for name in part_priced),
        ],
    )


def _confounders(a: Row, b: Row, common_tasks: int) -> Iterator[str]:
    """Yields a warning for each thing that could make the comparison of two configs misleading."""

    def differing(labels: dict[str, str]) -> dict[str, str]:
        return {
            key: f"{label} ({a[key] or 'none'} versus {b[key] or 'none'})"
            for key, label in labels.items()
            if a[key] != b[key]
        }

    choices = differing(_CHOICES)
    if "harness" in choices:
        choices.pop("harness_version", None)
    if len(choices) > 1:
        yield f"the configs differ in several ways, and any of them may explain a gap: {', '.join(choices.values())}."
    if conditions := differing(_CONDITIONS):
        yield f"the configs ran under different conditions: {', '.join(conditions.values())}."
    if max(a["own_tasks"], b["own_tasks"]) > common_tasks:
        yield (
            f"the configs ran {a['own_tasks']} and {b['own_tasks']} tasks, "
            f"and are compared only on the {counted(common_tasks, 'task')} scored for both."
        )
