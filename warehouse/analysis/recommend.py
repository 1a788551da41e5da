"""Which config to pay for: for routine work, for hard work, and what still needs a person."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ownbench.schemas.errors import OwnbenchError
from ownbench.warehouse.analysis.scope import Scope
from ownbench.warehouse.query import Row

# With fewer easy and medium tasks than this, all tasks stand in for them.
MIN_TIER_TASKS = 10
MIN_KIND_TASKS = 3
HARD_TASKS = "hard tasks"
NEEDS_A_PERSON_BELOW = 0.5
ASSUMPTIONS = (
    "It assumes that you can tell when the first try has failed as well as the hidden tests do, and that the second "
    "starts afresh. The time to review is not counted."
)

# One config with few of the tasks would shrink the ground on which all the others are judged.
_CANDIDATES = """
    WITH own AS (FROM rates SEMI JOIN (FROM board WHERE NOT (is_baseline OR is_superseded)) USING (config_id)),
    widest AS (
        FROM own WHERE config_id = (SELECT config_id FROM own GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1)
    )
    SELECT own.config_id, name, count(*) AS tasks, 2 * count(widest.k) >= (SELECT count(*) FROM widest) AS is_comparable
    FROM own JOIN configs USING (config_id) LEFT JOIN widest USING (task_id, task_digest)
    GROUP BY own.config_id, name ORDER BY name
"""


@dataclass(frozen=True)
class Pick:
    name: str
    config_id: str
    judged_on: str
    tasks: int
    accuracy: float
    task_low: float
    task_high: float
    cost_per_task_usd: float | None
    cost_coverage: float
    is_priced: bool
    """Whether enough of its cost is known to choose by."""
    best: str
    """The most accurate config on those tasks."""
    open_rivals: list[str]
    """For hard work, those that it is not shown to beat. For routine work, cheaper ones that may yet prove enough."""
    break_even_tasks_a_month: int | None


@dataclass(frozen=True)
class Recommendation:
    routine: Pick
    hard: Pick | None
    """None if no task is hard. If no task has a difficulty, it is the most accurate config on all."""
    needs_a_person: list[Row]
    unsolved_tasks: list[str]
    escalation: Row | None
    worth_acting_on: float
    subscription_usd: float | None
    tied_with: list[str]
    """The configs that the routine pick is not shown to beat on all tasks, if it is the most accurate there."""
    warnings: list[str]

    @property
    def judges_hard_work(self) -> bool:
        return self.hard is not None and self.hard.judged_on == HARD_TASKS


@dataclass(frozen=True)
class _Field:
    """The configs on one kind of task, the most accurate first."""

    label: str
    figures: list[Row]
    against_best: dict[str, Row]

    def pick(self, row: Row, rivals: list[Row], subscription: float | None) -> Pick:
        usd = row["cost_per_task_usd"]
        return Pick(
            **row,
            judged_on=self.label,
            best=self.figures[0]["name"],
            open_rivals=[rival["name"] for rival in rivals],
            break_even_tasks_a_month=math.ceil(round(subscription / usd, 6))
            if subscription and usd and row["is_priced"]
            else None,
        )


def recommend_configs(scope: Scope, worth: float, subscription: float | None) -> Recommendation:
    candidates = scope.rows(_CANDIDATES)
    names = {row["config_id"]: row["name"] for row in candidates if row["is_comparable"]}
    if not names:
        raise OwnbenchError(
            "no config but the baselines has a score.",
            "add a [[config]] to ownbench.toml and `ownbench run` it, or `ownbench import` some trials",
        )
    overall, routine, hard = (_field(scope, list(names), tiers, worth) for tiers in ((), ("easy", "medium"), ("hard",)))
    if overall is None:
        raise OwnbenchError(
            "the configs have no scored task in common.", "choose runs on the same tasks with --run, or run them again"
        )
    everyday = _cheapest_good_enough(_if_large_enough(routine) or overall, worth, subscription)
    best = _most_accurate(overall, subscription)
    strongest = hard if hard or routine else overall
    table = scope.narrow(list(names))
    return Recommendation(
        routine=everyday,
        hard=_most_accurate(strongest, subscription) if strongest else None,
        needs_a_person=_weak_kinds(scope, table),
        unsolved_tasks=[row["task_id"] for row in scope.rows(f"FROM task_health_in('{table}') WHERE highest = 0")],
        escalation=_escalation(scope, table, _if_large_enough(hard) or overall, names),
        worth_acting_on=worth,
        subscription_usd=subscription,
        tied_with=best.open_rivals if best.config_id == everyday.config_id else [],
        warnings=list(_omissions(candidates, _figures(scope, table)[0]["tasks"])),
    )


def _omissions(candidates: list[Row], common_tasks: int) -> Iterator[str]:
    if left_out := [row["name"] for row in candidates if not row["is_comparable"]]:
        yield f"left out, as they have under half of the others' tasks: {', '.join(left_out)}."
    if common_tasks < (most := max(row["tasks"] for row in candidates)):
        yield f"of up to {most} tasks, only the {common_tasks} that every config was scored on count."


def _field(scope: Scope, config_ids: list[str], tiers: tuple[str, ...], worth: float) -> _Field | None:
    """On the tasks in common that have one of these difficulties or, given none, on all."""
    label, figures = f"{' and '.join(tiers)} tasks".strip(), _figures(scope, table := scope.narrow(config_ids, tiers))
    if not figures:
        return None
    pairs = scope.rows(
        f"FROM comparisons_in('{table}', ?::DOUBLE) WHERE ? IN (a_id, b_id)", worth, figures[0]["config_id"]
    )
    return _Field(label, figures, {side: pair for pair in pairs for side in (pair["a_id"], pair["b_id"])})


def _if_large_enough(field: _Field | None) -> _Field | None:
    return field if field and field.figures[0]["tasks"] >= MIN_TIER_TASKS else None


def _figures(scope: Scope, table: str) -> list[Row]:
    return scope.rows(
        "SELECT name, config_id, count(*) AS tasks, avg(p) AS accuracy, task_low_95(p) AS task_low, "
        "task_high_95(p) AS task_high, sum(cost_usd * priced) / nullif(sum(priced), 0) AS cost_per_task_usd, "
        f"sum(priced) / sum(k) AS cost_coverage, is_priced_enough(cost_coverage) AS is_priced "
        f"FROM {table} JOIN configs USING (config_id) GROUP BY name, config_id "
        "ORDER BY round(accuracy, 9) DESC, cost_per_task_usd NULLS LAST, config_id"
    )


def _most_accurate(field: _Field, subscription: float | None) -> Pick:
    unbeaten = [row for row in field.figures[1:] if field.against_best[row["config_id"]]["holm_p_value"] >= 0.05]
    return field.pick(field.figures[0], unbeaten, subscription)


def _cheapest_good_enough(field: _Field, worth: float, subscription: float | None) -> Pick:
    undecided: list[Row] = []
    priced = (row for row in field.figures if row["is_priced"])
    for row in sorted(priced, key=lambda row: row["cost_per_task_usd"]):
        if row is field.figures[0] or (pair := field.against_best[row["config_id"]])["b_is_good_enough"]:
            return field.pick(row, undecided, subscription)
        if pair["low"] < worth:
            undecided.append(row)
    return field.pick(field.figures[0], undecided, subscription)


def _escalation(scope: Scope, table: str, hard: _Field, names: dict[str, str]) -> Row | None:
    """The cheapest way to end with the strongest config that has a price."""
    strong_id = next((row["config_id"] for row in hard.figures if row["is_priced"]), None)
    plans = scope.rows(f"FROM escalations_in('{table}', ?::VARCHAR) LIMIT 1", strong_id)
    if not plans:
        return None
    alone = next(row for row in _figures(scope, table) if row["config_id"] == strong_id)
    context = {f"{key}_alone": alone[key] for key in ("accuracy", "cost_per_task_usd")} | {"assumes": ASSUMPTIONS}
    return {"first": names[plans[0]["config_id"]], "then": alone["name"]} | plans[0] | context


def _weak_kinds(scope: Scope, table: str) -> list[Row]:
    """The kinds of task on which even the best config for that kind fails more often than not."""
    return [
        {"by": dimension} | row
        for dimension in ("difficulty", "language", "repo")
        for row in scope.rows(
            f"SELECT value, name, tasks, accuracy, task_low, task_high FROM breakdown_in('{table}', ?) "
            "WHERE value IS NOT NULL AND tasks >= ? "
            "QUALIFY row_number() OVER (PARTITION BY value ORDER BY accuracy DESC, name) = 1 AND accuracy < ?",
            *(dimension, MIN_KIND_TASKS, NEEDS_A_PERSON_BELOW),
        )
    ]
