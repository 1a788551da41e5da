"""Prints what the author and reviewer models did for a task, and what their calls cost."""

import json
from collections.abc import Sequence

from pydantic import JsonValue

from ownbench.cli import output
from ownbench.schemas.records import Authoring, Opinion, Review
from ownbench.warehouse.analysis.format import counted, dollars
from ownbench.warehouse.query import Row


def print_authoring(authoring: Authoring, repo: str) -> None:
    output.heading(f"Author, a model ({authoring.model})")
    for note in authoring.notes:
        output.say(f"- {note}")
    if authoring.repair:
        used = "This task is built with" if authoring.is_repaired else "This task does not use"
        output.say(f"\n{used} the author's repair of the recipe. To use it for every task, add it to ownbench.toml:")
    for path, settings in authoring.repair.items():
        output.say(f"\n[[repo.{json.dumps(repo) if '.' in repo else repo}.project]]")
        for key, value in {"path": path, **settings}.items():
            output.say(f"{key} = {_as_toml(value)}")


def print_review(review: Review | None) -> None:
    if review is None:
        output.heading("Review")
        output.say("Unreviewed: no model has seen this version. Set [reviewer] in ownbench.toml to get reviews.")
        return
    output.heading(f"Review by a model ({review.model}): {review.opinion}")
    if review.opinion is not Opinion.UNREVIEWED:
        output.say(f"The instruction is enough: {'yes' if review.instruction_is_enough else 'no'}")
        output.say(f"Another correct solution would pass: {'yes' if review.other_solutions_pass else 'no'}")
    output.say(review.reasons)


def print_spending(spending: Sequence[Row]) -> None:
    if spending:
        output.heading("Model calls for all versions of this task")
    for row in spending:
        cost = "cost unknown" if row["cost_usd"] is None else dollars(row["cost_usd"])
        if 0 < row["priced_calls"] < row["calls"]:
            cost += f", not counting {row['calls'] - row['priced_calls']} whose cost is unknown"
        output.say(f"{row['role']}: {counted(row['calls'], 'call')}, {cost}")


def _as_toml(value: JsonValue) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_as_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
