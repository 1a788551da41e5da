"""The `compare` command."""

from dataclasses import asdict
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.checks import require_finite
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, RunsOption, StrictOption, WorkspaceOption, WorthOption
from ownbench.cli.summaries import MAX_TASKS_NAMED, print_warnings
from ownbench.warehouse import query
from ownbench.warehouse.analysis import compare as comparing
from ownbench.warehouse.analysis.compare import Comparison
from ownbench.warehouse.analysis.format import counted, dollars, percent, points, some
from ownbench.warehouse.analysis.scope import WORTH_ACTING_ON, Scope
from ownbench.warehouse.workspace import Workspace


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The name or id of the first config.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The name or id of the second config.")],
    run: RunsOption = None,
    worth: WorthOption = 100 * WORTH_ACTING_ON,
    errors_as_failures: StrictOption = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Test whether one config is better than another, on the tasks that they have in common."""
    require_finite(worth=worth)
    with query.connect(Workspace.open(workspace)) as database:
        scope = Scope.of(database, run or (), errors_as_failures=errors_as_failures)
        result = comparing.compare(scope, a, b, worth / 100)
        print_warnings(scope, result.warnings)
    if as_json:
        output.document(asdict(result))
    else:
        _print_comparison(result)
    more = "`ownbench build --limit N` makes more tasks; " if result.more_tasks else ""
    output.next_step(f"{more}`ownbench recommend` chooses among all configs.")


def _print_comparison(result: Comparison) -> None:
    loser, worth = result.b if result.winner == result.a else result.a, f"{100 * result.worth_acting_on:g} points"
    sentence = {
        "better": f"{result.winner} is better than {loser}, by {points(abs(result.difference))} points.",
        "equivalent": f"{result.a} and {result.b} are equivalent: any difference is under {worth}.",
        "cannot tell yet": f"Cannot tell yet whether {result.a} or {result.b} is better. "
        f"If the difference holds, it would take about {counted(result.more_tasks or 0, 'more task')} to tell.",
    }.get(result.verdict, f"{result.winner} is better than {loser}, but by less than is worth acting on ({worth}).")
    most = max(result.high, -result.low)
    if abs(result.difference) < result.worth_acting_on < most and result.winner:
        sentence += f" The difference may still be as large as {points(most)} points."
    output.say(f"{sentence}\n", "bold")
    output.table(
        ["config", "accuracy", "cost/task", "tasks won"],
        [
            [result.a, percent(result.a_accuracy), dollars(result.a_cost_per_task_usd), len(result.a_wins)],
            [result.b, percent(result.b_accuracy), dollars(result.b_cost_per_task_usd), len(result.b_wins)],
        ],
    )
    gap = f"{points(abs(result.difference))} points {'above' if result.difference > 0 else 'below'}"
    output.say(
        f"\n{result.a} scores {gap if result.difference else 'the same as'} {result.b} on "
        f"{counted(result.tasks, 'task')} in common (95% interval of the difference: {100 * result.low:+.1f} to "
        f"{100 * result.high:+.1f} points; p = {result.p_value:.2g})."
    )
    if result.cost_ratio is not None:
        output.say(f"{result.a} costs {result.cost_ratio:.3g} times as much as {result.b}.")
    for name, wins in ((result.a, result.a_wins), (result.b, result.b_wins)):
        if wins:
            output.say(f"{name} does better on {some(wins, MAX_TASKS_NAMED)}.")
