"""The `compare` command."""

import math
from dataclasses import asdict
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, RunsOption, StrictOption, WorkspaceOption, WorthOption
from ownbench.cli.summaries import warn_of_bad_records
from ownbench.schemas.errors import UsageError
from ownbench.warehouse import query
from ownbench.warehouse.analysis import compare as comparing
from ownbench.warehouse.analysis.compare import Comparison
from ownbench.warehouse.analysis.format import dollars, percent, points, some
from ownbench.warehouse.analysis.scope import WORTH_ACTING_ON, Scope
from ownbench.warehouse.workspace import Workspace

MAX_TASKS_NAMED = 8


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A config's name or id.")],
    b: Annotated[str, typer.Argument(metavar="B")],
    run: RunsOption = None,
    worth: WorthOption = 100 * WORTH_ACTING_ON,
    errors_as_failures: StrictOption = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Test whether one config is better than another, on the tasks that they have in common."""
    _require_numbers(worth=worth)
    with query.connect(Workspace.open(workspace)) as database:
        scope = Scope.of(database, run or (), errors_as_failures=errors_as_failures)
        found = comparing.compare(scope, a, b, worth / 100)
        _warn(scope, found.warnings)
    if as_json:
        output.document(asdict(found))
    else:
        _print_comparison(found)
    more = "`ownbench build --limit N` makes more tasks; " if found.more_tasks else ""
    output.next_step(f"{more}`ownbench recommend` weighs every config.")


def _print_comparison(found: Comparison) -> None:
    loser, worth = found.b if found.winner == found.a else found.a, f"{100 * found.worth_acting_on:g} points"
    sentence = {
        "better": f"{found.winner} is better than {loser}, by {points(abs(found.difference))} points.",
        "equivalent": f"{found.a} and {found.b} are equivalent: any gap is under {worth}.",
        "cannot tell yet": f"Cannot tell yet whether {found.a} or {found.b} is better. "
        f"If the gap stays as it is, that would take about {found.more_tasks} more task(s).",
    }.get(found.verdict, f"{found.winner} is better than {loser}, but by less than is worth acting on ({worth}).")
    most = max(found.high, -found.low)
    if abs(found.difference) < found.worth_acting_on < most and found.winner:
        sentence += f" The gap may still be as large as {points(most)}."
    output.say(f"{sentence}\n", "bold")
    output.table(
        ["config", "accuracy", "cost/task", "tasks won"],
        [
            [found.a, percent(found.a_accuracy), dollars(found.a_cost_per_task_usd), len(found.a_wins)],
            [found.b, percent(found.b_accuracy), dollars(found.b_cost_per_task_usd), len(found.b_wins)],
        ],
    )
    output.say(
        f"\nThe first less the second is {100 * found.difference:+.1f} points (95%: {100 * found.low:+.1f} to "
        f"{100 * found.high:+.1f}; p = {found.p_value:.2g}), on {found.tasks} task(s) in common."
    )
    if found.cost_ratio is not None:
        output.say(f"The first costs {found.cost_ratio:.3g} times as much as the second.")
    for name, wins in ((found.a, found.a_wins), (found.b, found.b_wins)):
        if wins:
            output.say(f"{name} wins {some(wins, MAX_TASKS_NAMED)}.")


def _warn(scope: Scope, warnings: list[str]) -> None:
    warn_of_bad_records(scope.database)
    for warning in (*scope.cautions(), *warnings):
        output.warn(warning)


def _require_numbers(**options: float) -> None:
    for name, value in options.items():
        if not math.isfinite(value):
            raise UsageError(f"--{name} is {value}.", "give it a plain number")
