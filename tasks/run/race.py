"""A run in rounds of one repeat, after each of which the configs that are clearly beaten are dropped."""

from collections import defaultdict
from dataclasses import dataclass, field

from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Config, Manifest, Outcome
from ownbench.tasks.trial.spec import TrialSpec, trial_specs_of
from ownbench.warehouse.analysis.power import beaten
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Drop:
    config: Config
    beaten_by: Config
    after_round: int

    def __str__(self) -> str:
        name, winner = self.config.name, self.beaten_by.name
        return f"{name} is dropped after round {self.after_round}: on these tasks {winner} clearly beats it."


@dataclass(frozen=True)
class RemainingTrials:
    due: list[TrialSpec]
    """What can start now."""
    left: list[TrialSpec]
    """The most that is still to do."""
    drops: list[Drop] = field(default_factory=list)


def competing_configs(run: Manifest) -> list[Config]:
    """Beside real agents the baselines only watch, or the oracle would beat them all."""
    return [config for config in run.configs if not config.is_baseline] or list(run.configs)


def require_a_race(run: Manifest) -> None:
    if len(competing_configs(run)) < 2 or run.k < 2:
        raise UsageError(
            "a race needs two configs, and k of 2 or more.", "add a config or raise -k, or leave out --race"
        )


def remaining_trials(workspace: Workspace, run: Manifest) -> RemainingTrials:
    """From the trials' records alone, so that a resumed race decides as the first part did."""
    trial_specs = list(trial_specs_of(workspace, run))
    if not run.is_race:
        left = [trial_spec for trial_spec in trial_specs if not trial_spec.is_done()]
        return RemainingTrials(left, left)
    racing = {config.config_id: config for config in competing_configs(run)}
    scores: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    drops: list[Drop] = []
    for repeat in range(1, run.k + 1):
        out = {drop.config for drop in drops}
        this_round = [
            trial_spec for trial_spec in trial_specs if trial_spec.repeat == repeat and trial_spec.config not in out
        ]
        if due := [trial_spec for trial_spec in this_round if not trial_spec.is_done()]:
            return RemainingTrials(
                due,
                due
                + [
                    trial_spec
                    for trial_spec in trial_specs
                    if trial_spec.repeat > repeat and trial_spec.config not in out
                ],
                drops,
            )
        for trial_spec in this_round:
            if outcome := trial_spec.score():
                scores[trial_spec.config.config_id][trial_spec.task.task_id].append(outcome is Outcome.PASS)
        scored = {name: scores[name] for name in racing if scores[name]}
        losers = beaten(scored, entrants=len(competing_configs(run)), looks=run.k - 1) if repeat < run.k else {}
        drops += [Drop(racing[loser], racing[winner], repeat) for loser, winner in sorted(losers.items())]
        racing = {name: config for name, config in racing.items() if name not in losers}
        if len(racing) == 1:
            break
    return RemainingTrials([], [], drops)
