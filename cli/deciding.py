"""The commands that help to decide: `compare` and `recommend`."""

import math
from dataclasses import asdict
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.answers import warn_of_bad_records
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, RunsOption, StrictOption, WorkspaceOption, WorthOption
from ownbench.schemas.errors import UsageError
from ownbench.warehouse.analysis import compare as comparing
from ownbench.warehouse import query
from ownbench.warehouse.analysis.recommend import Advice, Pick, advise
from ownbench.warehouse.analysis.compare import Comparison
from ownbench.warehouse.analysis.format import cost, dollars, interval, percent, points, some
from ownbench.warehouse.analysis.scope import WORTH_ACTING_ON, Scope
from ownbench.warehouse.analysis.headlines import recommendation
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


def recommend(
    run: RunsOption = None,
    worth: WorthOption = 100 * WORTH_ACTING_ON,
    subscription: Annotated[
        float | None, typer.Option(metavar="USD", min=0.01, help="A plan's price for a month, to see when it pays.")
    ] = None,
    errors_as_failures: StrictOption = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Name the config for routine work, the one for hard work, and the tasks that still need a person."""
    _require_numbers(worth=worth, subscription=subscription or 0)
    with query.connect(Workspace.open(workspace)) as database:
        scope = Scope.of(database, run or (), errors_as_failures=errors_as_failures)
        advice = advise(scope, worth / 100, subscription)
        _warn(scope, advice.warnings)
    if as_json:
        output.document(asdict(advice))
    else:
        _print_advice(advice)
    output.next_step("`ownbench compare A B` tests two of them, and `ownbench results` shows all.")


def _print_advice(advice: Advice) -> None:
    output.say(recommendation(advice), "bold")
    _print_routine(advice)
    _print_most_accurate(advice)
    _print_what_needs_a_person(advice)
    _print_escalation(advice)
    if advice.subscription_usd:
        output.heading(f"A subscription of {dollars(advice.subscription_usd)} a month")
        for pick in {pick.config_id: pick for pick in (advice.hard, advice.routine) if pick}.values():
            tasks = pick.break_even_tasks_a_month
            otherwise = "it never breaks even." if pick.is_priced else "too little of its cost is known."
            output.say(f"{pick.name}: " + (f"it breaks even at {tasks:,} tasks a month." if tasks else otherwise))
        output.say("This assumes that the plan gives the same model, and that its limits allow that many.", "dim")


def _print_routine(advice: Advice) -> None:
    output.heading("Routine work")
    within = f"within {100 * advice.worth_acting_on:g} points of the best"
    pick = advice.routine
    reason = "the most accurate, and no cheaper config is" if pick.name == pick.best else "the cheapest that is"
    output.say(f"{_described(pick)} It is {reason} shown to be {within}.")
    if pick.open_rivals:
        price = "for less" if pick.is_priced else "at a known cost"
        output.say(f"With more tasks, {some(pick.open_rivals)} may prove good enough {price}.")


def _print_most_accurate(advice: Advice) -> None:
    if pick := advice.hard:
        output.heading("Hard work" if advice.judges_hard_work else "Highest accuracy")
        output.say(f"{_described(pick)} No config scored higher.")
        if pick.open_rivals:
            output.say(f"It cannot yet be told apart from {some(pick.open_rivals)}.")
    if not advice.judges_hard_work:
        output.say("\nNone of these tasks is labelled hard. `ownbench build --hard 10` looks for some.", "dim")


def _print_what_needs_a_person(advice: Advice) -> None:
    output.heading("Still needs a person")
    for kind in advice.needs_a_person:
        output.say(
            f"Tasks whose {kind['by']} is {kind['value']}: the best, {kind['name']}, passes "
            f"{percent(kind['accuracy'])} of {kind['tasks']} ({interval(kind)})."
        )
    if advice.unsolved_tasks:
        output.say(f"Of the tasks in common, no config ever passed {some(advice.unsolved_tasks, MAX_TASKS_NAMED)}.")
    if not (advice.needs_a_person or advice.unsolved_tasks):
        output.say("No kind of task stands out, and each task in common was passed at least once.")


def _print_escalation(advice: Advice) -> None:
    output.heading("Try the cheap one, then escalate")
    if (plan := advice.escalation) is None:
        output.say("No config is known to be cheaper than the strongest that has a price.")
        return
    output.say(
        f"{plan['first']} first, and {plan['then']} for the {plan['escalated_share']:.0%} that fail, passes "
        f"{percent(plan['accuracy'])} ({interval(plan)}) for {dollars(plan['cost_per_task_usd'])} a task. "
        f"{plan['then']} alone passes {percent(plan['accuracy_alone'])} for {dollars(plan['cost_per_task_usd_alone'])}."
    )
    output.say(plan["assumes"], "dim")


def _described(pick: Pick) -> str:
    figures = asdict(pick)
    price = "an unknown cost" if pick.cost_per_task_usd is None else f"{cost(figures)} a task"
    return (
        f"{pick.name} passes {percent(pick.accuracy)} of {pick.tasks} {pick.judged_on} ({interval(figures)}), "
        f"for {price}."
    )


def _warn(scope: Scope, warnings: list[str]) -> None:
    warn_of_bad_records(scope.database)
    for warning in (*scope.cautions(), *warnings):
        output.warn(warning)


def _require_numbers(**options: float) -> None:
    for name, value in options.items():
        if not math.isfinite(value):
            raise UsageError(f"--{name} is {value}.", "give it a plain number")
