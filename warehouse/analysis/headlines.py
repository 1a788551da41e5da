"""What the data supports, in one sentence, for the terminal and the report alike."""

from ownbench.warehouse.analysis.format import dollars, interval, percent, points, some
from ownbench.warehouse.analysis.recommend import Recommendation
from ownbench.warehouse.query import Row


def headline(standings: list[Row]) -> str:
    field = _contenders(standings)
    if not field:
        return "No trial has a score."
    if not field[0]["on_common_tasks"]:
        return "These configs have no task in common, so none can be called better."
    first, rest = field[0], field[1:]
    if first["is_baseline"]:
        scores = [f"{row['name']} {percent(row['accuracy'])}" for row in field]
        return f"On {first['tasks']} task(s) the baselines score: {some(scores)}."
    score = f"{percent(first['accuracy'])} on {first['tasks']} task(s)"
    if tied := first["closest_rivals"]:
        others = [f"{first['rivals'] - len(tied)} more"] * (first["rivals"] > len(tied))
        said = f"No winner yet: {first['name']} has {score}, but cannot be told apart from {some(tied + others)}."
        return said + _cheapest_of([first, *(row for row in rest if row["name"] in tied)])
    if not rest:
        return f"{first['name']} passes {score}; on others like them, expect {interval(first)}."
    gap = first["accuracy"] - rest[0]["accuracy"]
    return f"{first['name']} is the most accurate, with {score}: {points(gap)} points ahead of {rest[0]['name']}."


def has_no_winner(standings: list[Row]) -> bool:
    """Whether the first config cannot be told apart from another."""
    return any(row["closest_rivals"] and not row["is_baseline"] for row in _contenders(standings)[:1])


def _contenders(standings: list[Row]) -> list[Row]:
    scored = [row for row in standings if row["tasks"] and not row["is_superseded"]]
    return [row for row in scored if not row["is_baseline"]] or scored


def _cheapest_of(tied: list[Row]) -> str:
    priced = sorted((row["cost_per_task_usd"], row["name"]) for row in tied if row["cost_coverage"] == 1)
    if len(priced) < max(len(tied), 2) or dollars(priced[0][0]) == dollars(priced[1][0]):
        return ""
    (usd, name), (next_usd, next_name) = priced[:2]
    return f" {name} costs {dollars(usd)} a task, and {next_name} {dollars(next_usd)}."


def recommendation(advice: Recommendation) -> str:
    routine, hard = advice.routine, advice.hard or advice.routine
    hedge = "; the data does not yet rule out others" if hard.open_rivals or routine.open_rivals else ""
    if routine.config_id != hard.config_id:
        purpose = "for hard work" if advice.judges_hard_work else "where accuracy matters most"
        return f"Use {routine.name} for routine work, and {hard.name} {purpose}{hedge}."
    if advice.tied_with:
        return f"No winner yet: use {routine.name} for now, but it cannot be told apart from {some(advice.tied_with)}."
    return f"Use {routine.name}{'' if advice.hard else ' for routine work'}{hedge}."
