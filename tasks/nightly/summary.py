"""A night in words: for a terminal, a notice, and a CI job's page."""

import re
from collections.abc import Iterator

from ownbench.schemas.nights import AlarmKind, ConfigNight, Night, NightVerdict
from ownbench.tasks.runtime.templating import render
from ownbench.warehouse.analysis.format import counted

MAX_NOTICE_CHARACTERS = 3000
COLUMNS = ("config", "verdict", "accuracy", "baseline", "tasks in common", "baseline runs", "p", "cost/task", "before")
TOO_FEW_TRIALS = "too few trials to tell"
_HEADINGS = {
    AlarmKind.REGRESSION: "a regression",
    AlarmKind.COST: "a jump in cost",
    AlarmKind.ENV_ERRORS: "more environment errors",
    AlarmKind.MODEL: "another model answers",
    AlarmKind.FAILURE: "a part of the night failed",
    AlarmKind.BUDGET: "the budget cut the run short",
    AlarmKind.SHADOW_PUSH: "a failing shadow push",
    AlarmKind.RETIRED: "a task is retired",
    AlarmKind.NO_TASKS: "no task is approved",
}


def headline(night: Night) -> str:
    parts = []
    for kind, heading in _HEADINGS.items():
        names = [alarm.name for alarm in night.alarms if alarm.kind is kind and alarm.name]
        parts += [f"{heading} ({_some(names)})" if names else heading] if night.has(kind) else []
    if untested := without_baseline(night):
        parts.append(f"no baseline for {_some(untested)}")
    if undecided := [config.name for config in _with_too_few_trials(night)]:
        parts.append(f"{TOO_FEW_TRIALS} for {_some(undecided)}")
    text = "; ".join(parts) or f"no drop is shown in {counted(len(night.configs), 'config')}"
    return f"{text[0].upper()}{text[1:]}."


def without_baseline(night: Night) -> list[str]:
    return [config.name for config in night.configs if config.verdict is NightVerdict.NO_BASELINE]


def _with_too_few_trials(night: Night) -> list[ConfigNight]:
    return [config for config in night.configs if config.verdict is NightVerdict.TOO_FEW_TRIALS]


def findings(night: Night) -> Iterator[str]:
    """What is worth a notice. A quiet night has none."""
    yield from (alarm.detail for alarm in night.alarms)
    for config in _with_too_few_trials(night):
        if config.fell_far:
            yield (
                f"{config.name} fell from {config.baseline_accuracy:.1%} to {config.accuracy:.1%} on "
                f"{counted(config.tasks, 'task')}, but there are {TOO_FEW_TRIALS} whether that is chance."
            )
    if untested := without_baseline(night):
        yield f"Not tested, for want of a baseline with a task in common: {', '.join(untested)}."
    if night.alarmed_names:
        yield (
            f"This night stays out of the baseline of {_some(sorted(night.alarmed_names))} until "
            f"`ownbench accept {night.run_id}`."
        )


def remarks(night: Night) -> Iterator[str]:
    yield from night.notes
    if _with_too_few_trials(night):
        yield "A night can tell more with more approved tasks, or with a higher `k` under [nightly]."
    if night.new_tasks:
        yield f"{counted(len(night.new_tasks), 'new task')}: {_some(list(night.new_tasks), 10)}."
    if night.waiting_tasks:
        yield f"`ownbench review` has {counted(night.waiting_tasks, 'task')} waiting for a person."


def table(night: Night) -> Iterator[list[str]]:
    """Under `COLUMNS`."""

    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    for config in night.configs:
        yield [
            config.name,
            TOO_FEW_TRIALS if config.verdict is NightVerdict.TOO_FEW_TRIALS else config.verdict.replace("_", " "),
            *(shown(rate, "{:.1%}") for rate in (config.accuracy, config.baseline_accuracy)),
            str(config.tasks),
            str(len(config.baseline_run_ids)),
            shown(config.p_value, "{:.2g}"),
            *(shown(usd, "${:,.3f}") for usd in (config.cost_per_task_usd, config.baseline_cost_per_task_usd)),
        ]


def notice(night: Night) -> tuple[str, str] | None:
    """Its subject and its body."""
    if not (lines := list(findings(night))):
        return None
    body = "\n\n".join([*lines, *remarks(night)])
    body = body if len(body) <= MAX_NOTICE_CHARACTERS else f"{body[:MAX_NOTICE_CHARACTERS]}... (nightly.md has all)"
    return _defused(f"ownbench: {headline(night)}"), _defused(body)


def markdown(night: Night) -> str:
    return render(
        __package__,
        "summary.md.j2",
        night=night,
        headline=_as_markdown(headline(night)),
        findings=[_as_markdown(line) for line in findings(night)],
        remarks=[_as_markdown(line) for line in remarks(night)],
        columns=COLUMNS,
        rows=[[_as_markdown(config_spec) for config_spec in row] for row in table(night)],
    )


def _defused(text: str) -> str:
    """A provider's or git's words must not become a link, a tag or a mention, in whatever shows the notice."""
    return text.translate(str.maketrans({"<": "\u2039", ">": "\u203a", "@": "\uff20"})).replace("](", "] (")


def _as_markdown(text: str) -> str:
    """Only a command of ownbench's stays code."""
    parts = re.split(r"(`ownbench [\w .:-]+`)", " ".join(text.split()))
    parts[::2] = [re.sub(r"[\\`*_\[\]<>|~$&#!]", r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)


def _some(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
