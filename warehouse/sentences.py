"""What the data supports, in one sentence, for the terminal and the report alike."""

from ownbench.warehouse.advice import Advice
from ownbench.warehouse.figures import interval, percent, points, some
from ownbench.warehouse.query import Row


def headline(standings: list[Row]) -> str:
    scored = [row for row in standings if row["tasks"] and not row["is_superseded"]]
    field = [row for row in scored if not row["is_baseline"]] or scored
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
        return f"No winner yet: {first['name']} has {score}, but cannot be told apart from {some(tied + others)}."
    if not rest:
        return f"{first['name']} passes {score}; on others like them, expect {interval(first)}."
    gap = first["accuracy"] - rest[0]["accuracy"]
    return f"{first['name']} is the most accurate, with {score}: {points(gap)} points ahead of {rest[0]['name']}."


def recommendation(advice: Advice) -> str:
    routine, hard = advice.routine, advice.hard
    hedge = "; the data does not yet rule out others" if hard.open_rivals or routine.open_rivals else ""
    if routine.config_id == hard.config_id:
        return f"Use {hard.name}{hedge}."
    return f"Use {routine.name} for routine work, and {hard.name} for hard work{hedge}."
