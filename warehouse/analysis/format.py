"""How a figure is written for a person."""

from collections.abc import Sequence

from ownbench.warehouse.query import Row

MAX_NAMES = 3


def label(row: Row) -> str:
    return f"{row['name']} (earlier, {row['config_id']})" if row["is_superseded"] else str(row["name"])


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def points(share: float) -> str:
    return f"{100 * share:.1f}"


def margin(row: Row) -> str:
    return "-" if row["rerun_margin"] is None else f"±{points(row['rerun_margin'])}"


def interval(row: Row) -> str:
    return "-" if row["accuracy"] is None else f"{percent(row['task_low'])} to {percent(row['task_high'])}"


def dollars(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:,.{4 if 0 < usd < 0.1 else 2}f}"


def cost(row: Row) -> str:
    is_partial = row["cost_per_task_usd"] is not None and row["cost_coverage"] < 1
    known_for = f" (known for {min(max(row['cost_coverage'], 0.01), 0.99):.0%})" if is_partial else ""
    return dollars(row["cost_per_task_usd"]) + known_for


def amount(value: float | None, unit: str = "") -> str:
    return "-" if value is None else f"{value:,.0f}{unit}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Writes a number with its noun, as in "1 task" and "1,200 tasks"."""
    return f"{number:,} {agreeing(number, noun, plural or f'{noun}s')}"


def agreeing(number: int, singular: str, plural: str) -> str:
    """Chooses the form of a word that agrees with a number."""
    return singular if number == 1 else plural


def some(names: Sequence[str], limit: int = MAX_NAMES) -> str:
    shown = [*names[:limit], f"{len(names) - limit} more"] if len(names) > limit + 1 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def guard_share(guarding_tests: int, suite_tests: int | None) -> str:
    """How much of its suite guards a task, for a table's cell."""
    if suite_tests is None:
        return "-"
    return "whole suite" if guarding_tests >= suite_tests else f"{guarding_tests:,} of {suite_tests:,} tests"


def regrade_advice(task_ids: Sequence[str]) -> str:
    return (
        f"{some(sorted(task_ids))} {'holds' if len(task_ids) == 1 else 'hold'} the grader of an earlier release, whose "
        "verdicts can be wrong. `ownbench regrade` corrects them, with no model call."
    )
