"""Writes the one-sentence conclusions that open both the terminal output and the report."""

from ownbench.warehouse.analysis.format import counted, dollars, interval, percent, points, some
from ownbench.warehouse.analysis.recommend import Recommendation
from ownbench.warehouse.query import Row


def headline(standings: list[Row]) -> str:
    """Says which config leads the leaderboard, or why no winner can be named."""
    ranked = _ranked_configs(standings)
    if not ranked:
        return "No trial has a score."
    if not ranked[0]["on_common_tasks"]:
        return "These configs have no task in common, so none can be called better."
    first, rest = ranked[0], ranked[1:]
    tasks = counted(first["tasks"], "task")
    if first["is_baseline"]:
        scores = [f"{row['name']} {percent(row['accuracy'])}" for row in ranked]
        return f"On {tasks}, the baselines score: {some(scores)}."
    score = f"{percent(first['accuracy'])} on {tasks}"
    if tied := first["closest_rivals"]:
        others = [f"{first['rivals'] - len(tied)} more"] * (first["rivals"] > len(tied))
        tie = f"No winner yet: {first['name']} scores {score}, but cannot be told apart from {some(tied + others)}."
        return tie + _cheapest_of([first, *(row for row in rest if row["name"] in tied)])
    if not rest:
        return f"{first['name']} scores {score}. On similar tasks, expect {interval(first)}."
    gap = first["accuracy"] - rest[0]["accuracy"]
    return f"{first['name']} is the most accurate: it scores {score}, {points(gap)} points above {rest[0]['name']}."


def has_no_winner(standings: list[Row]) -> bool:
    """Says whether the leading config cannot be told apart from another."""
    return any(row["closest_rivals"] and not row["is_baseline"] for row in _ranked_configs(standings)[:1])


def _ranked_configs(standings: list[Row]) -> list[Row]:
    """Returns the current configs that have a score. Baselines are included only if there is nothing else."""
    scored = [row for row in standings if row["tasks"] and not row["is_superseded"]]
    return [row for row in scored if not row["is_baseline"]] or scored


def _cheapest_of(tied: list[Row]) -> str:
    """Names the two cheapest of the tied configs, if every cost is fully known and those two differ."""
    priced = sorted((row["cost_per_task_usd"], row["name"]) for row in tied if row["cost_coverage"] == 1)
    if len(priced) < max(len(tied), 2) or dollars(priced[0][0]) == dollars(priced[1][0]):
        return ""
    (usd, name), (next_usd, next_name) = priced[:2]
    return f" {name} costs {dollars(usd)} per task, and {next_name} costs {dollars(next_usd)}."


def recommendation(advice: Recommendation) -> str:
    """Says in one sentence which config to use, and for what kind of work."""
    routine, hard = advice.routine, advice.hard or advice.routine
    hedge = "; the data does not yet rule out other configs" if hard.open_rivals or routine.open_rivals else ""
    if routine.config_id != hard.config_id:
        purpose = "for hard work" if advice.judges_hard_work else "where accuracy matters most"
        return f"Use {routine.name} for routine work, and {hard.name} {purpose}{hedge}."
    if advice.tied_with:
        return f"No winner yet: use {routine.name} for now, but it cannot be told apart from {some(advice.tied_with)}."
    return f"Use {routine.name}{'' if advice.hard else ' for routine work'}{hedge}."
