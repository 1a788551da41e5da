"""What a night's trials say of each config, against its baseline. These are pure functions."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ownbench.schemas.nights import LARGE_DROP, Alarm, AlarmKind, ConfigNight, Fall, NightVerdict
from ownbench.warehouse.analysis import regression
from ownbench.warehouse.analysis.regression import Stratum

# The share of quiet nights on which each may go off, over all configs together.
FALSE_ALARMS = {AlarmKind.REGRESSION: 0.015, AlarmKind.COST: 0.001, AlarmKind.ENV_ERRORS: 0.001}
COST_JUMP = 1.25
ENV_ERROR_RISE = 0.05
MAX_NAMED = 10
_A_TENTH_OF_A_CENT = 0.001


@dataclass(frozen=True)
class TrialScore:
    score: float | None
    """None for an environment error."""
    cost_usd: float | None = None
    asked_model: str | None = None
    answering_model: str | None = None


type ByTask = Mapping[tuple[str, str], Sequence[TrialScore]]
"""By the task's id and digest."""


@dataclass(frozen=True)
class Series:
    name: str
    config_id: str
    tonight: ByTask
    baseline: ByTask = field(default_factory=dict)
    baseline_run_ids: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    own_baselines: Mapping[AlarmKind, ByTask] = field(default_factory=dict)
    """For the tests whose level was accepted anew at another time than the accuracy's."""

    def baseline_for(self, test: AlarmKind) -> ByTask:
        return self.own_baselines.get(test, self.baseline)

    def strata(self, test: AlarmKind, value: Callable[[TrialScore], float | None]) -> dict[str, Stratum]:
        """By the ids of the tasks for which both sides have a value."""
        found: dict[str, Stratum] = {}
        for task in sorted(self.tonight.keys() & self.baseline_for(test).keys()):
            tonight, baseline = (
                [known for attempt in side[task] if (known := value(attempt)) is not None]
                for side in (self.tonight, self.baseline_for(test))
            )
            if tonight and baseline:
                found[task[0]] = (tonight, baseline)
        return found

    def values(self, test: AlarmKind, value: Callable[[TrialScore], float | None]) -> list[Stratum]:
        return list(self.strata(test, value).values())


def detect_alarms(night: Sequence[Series]) -> tuple[list[ConfigNight], list[Alarm]]:
    chances = {s.name: regression.cmh_exact_mid_p(s.values(AlarmKind.REGRESSION, _failed)) for s in night}
    drops = regression.holm(chances)
    costs = regression.holm({s.name: regression.cmh_p_value(s.values(AlarmKind.COST, _log_cost)) for s in night})
    errors = regression.holm(
        {s.name: regression.cmh_exact_mid_p(s.values(AlarmKind.ENV_ERRORS, _was_spoilt)) for s in night}
    )
    configs = [_config_night(series, drops[series.name], _could_show_a_drop(series, chances)) for series in night]
    alarms = [_regression(config) for config in configs if config.verdict is NightVerdict.REGRESSED]
    for series, config in zip(night, configs, strict=True):
        found = {
            AlarmKind.COST: costs[series.name] < FALSE_ALARMS[AlarmKind.COST] and _cost_jump(config),
            AlarmKind.ENV_ERRORS: errors[series.name] < FALSE_ALARMS[AlarmKind.ENV_ERRORS] and _more_errors(series),
            AlarmKind.MODEL: _another_model(series),
            AlarmKind.FAILURE: config.verdict is NightVerdict.NOT_MEASURED and f"No trial of {series.name} was scored.",
        }
        alarms += [Alarm(kind=kind, name=series.name, detail=detail) for kind, detail in found.items() if detail]
    return configs, alarms


def _failed(attempt: TrialScore) -> float | None:
    return None if attempt.score is None else 1 - attempt.score


def _cost(attempt: TrialScore) -> float | None:
    return None if attempt.score is None else attempt.cost_usd


def _log_cost(attempt: TrialScore) -> float | None:
    """Costs have a long tail, and tasks differ by a factor."""
    return None if (usd := _cost(attempt)) is None else math.log(usd + _A_TENTH_OF_A_CENT)


def _was_spoilt(attempt: TrialScore) -> float:
    return attempt.score is None


def _could_show_a_drop(series: Series, chances: Mapping[str, float | None]) -> bool:
    """Whether it would have been an alarm if every trial had failed tonight."""
    strata = series.values(AlarmKind.REGRESSION, _failed)
    # A baseline that hardly passes has no large drop in it, so only the number of its trials matters.
    if strata and 1 - regression.means(strata)[1] < LARGE_DROP:
        strata = [(tonight, [0] * len(baseline)) for tonight, baseline in strata]
    chance = regression.cmh_exact_mid_p([([1] * len(tonight), baseline) for tonight, baseline in strata])
    return regression.holm({**chances, series.name: chance})[series.name] < FALSE_ALARMS[AlarmKind.REGRESSION]


def _config_night(series: Series, chance: float, could_show_a_drop: bool) -> ConfigNight:
    scores = series.strata(AlarmKind.REGRESSION, lambda attempt: attempt.score)
    costs = series.values(AlarmKind.COST, _cost)
    if not scores:
        is_measured = any(attempt.score is not None for attempt in _all(series.tonight))
        verdict = NightVerdict.NO_BASELINE if is_measured else NightVerdict.NOT_MEASURED
        return ConfigNight(name=series.name, config_id=series.config_id, verdict=verdict)
    accuracy, baseline_accuracy = regression.means(list(scores.values()))
    has_regressed = chance < FALSE_ALARMS[AlarmKind.REGRESSION] and accuracy < baseline_accuracy
    usd, baseline_usd = regression.means(costs) if costs else (None, None)
    rates = {task_id: regression.means([stratum]) for task_id, stratum in scores.items()}
    falls = [Fall(task_id=task, rate=now, baseline_rate=was) for task, (now, was) in rates.items() if now < was]
    falls.sort(key=lambda fall: fall.rate - fall.baseline_rate)
    config = ConfigNight(
        name=series.name,
        config_id=series.config_id,
        verdict=NightVerdict.REGRESSED if has_regressed else NightVerdict.STEADY,
        baseline_run_ids=series.baseline_run_ids,
        tasks=len(scores),
        accuracy=accuracy,
        baseline_accuracy=baseline_accuracy,
        p_value=chance,
        cost_per_task_usd=usd,
        baseline_cost_per_task_usd=baseline_usd,
        falls=tuple([fall for fall in falls if fall.is_a_flip] or falls[: MAX_NAMED * has_regressed]),
        changes=series.changes,
    )
    is_open = not has_regressed and (config.fell_far or not could_show_a_drop)
    return config.model_copy(update={"verdict": NightVerdict.TOO_FEW_TRIALS}) if is_open else config


def _regression(config: ConfigNight) -> Alarm:
    named = [f"{fall.task_id} ({fall.baseline_rate:.0%} to {fall.rate:.0%})" for fall in config.falls[:MAX_NAMED]]
    more = f", and {len(config.falls) - MAX_NAMED} more" if len(config.falls) > MAX_NAMED else ""
    detail = (
        f"{config.name} fell from {config.baseline_accuracy:.1%} to {config.accuracy:.1%} on {config.tasks} task(s) "
        f"(p = {config.p_value:.2g}). {'Flipped' if config.falls[0].is_a_flip else 'No task flipped; fell most'}: "
        f"{', '.join(named)}{more}. {_what_changed(config)}"
    )
    return Alarm(kind=AlarmKind.REGRESSION, name=config.name, detail=detail)


def _what_changed(config: ConfigNight) -> str:
    return f"In the manifest: {'; '.join(config.changes)}." if config.changes else "The manifest shows no change."


def _cost_jump(config: ConfigNight) -> str | None:
    usd, before = config.cost_per_task_usd, config.baseline_cost_per_task_usd
    if usd is None or before is None or usd < COST_JUMP * before:
        return None
    return f"A task of {config.name} costs ${usd:,.3f}, up from ${before:,.3f}. {_what_changed(config)}"


def _more_errors(series: Series) -> str | None:
    strata = series.values(AlarmKind.ENV_ERRORS, _was_spoilt)
    share, before = (sum(map(sum, side)) / sum(map(len, side)) for side in zip(*strata, strict=True))
    if share < before + ENV_ERROR_RISE:
        return None
    return f"Environment errors ended {share:.0%} of the attempts of {series.name}, up from {before:.0%}."


def _another_model(series: Series) -> str | None:
    tonight = Counter((a.asked_model, a.answering_model) for a in _all(series.tonight) if a.answering_model)
    if not tonight:
        return None
    (asked, answers), _ = tonight.most_common(1)[0]
    earlier = _all(series.baseline_for(AlarmKind.MODEL))
    before = Counter(a.answering_model for a in earlier if a.answering_model and a.asked_model == asked)
    if not before or (usual := before.most_common(1)[0][0]) == answers or before[answers] > before.total() / 4:
        return None
    return f"For {series.name}, {asked} now answers as {answers[:100]}, where it answered as {usual[:100]}."


def _all(side: ByTask) -> Iterator[TrialScore]:
    return (attempt for attempts in side.values() for attempt in attempts)
