"""Divides a run into rounds. A race has one for each repeat, and drops the clearly beaten configs after each."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Config, Manifest, Outcome
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.trial.spec import TrialSpec, trial_specs_of
from ownbench.warehouse.analysis.power import beaten
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Drop:
    """A config that left a race, and the config that beat it."""

    config: Config
    beaten_by: Config
    after_round: int

    def __str__(self) -> str:
        name, winner = self.config.name, self.beaten_by.name
        return f"{name} is dropped after round {self.after_round}: on these tasks {winner} clearly beats it."


@dataclass(frozen=True)
class RemainingTrials:
    """The trials that a run has not finished."""

    due: list[TrialSpec]
    """The trials that can start now."""
    left: list[TrialSpec]
    """All the trials that may still run, in this round or a later one."""
    drops: list[Drop] = field(default_factory=list)


def competing_configs(run: Manifest) -> list[Config]:
    """Returns the configs that race. Baselines do not race real agents, since the oracle would beat them all."""
    return [config for config in run.configs if not config.is_baseline] or list(run.configs)


def require_a_race(run: Manifest) -> None:
    """Raises if a race would have too few configs or rounds."""
    if len(competing_configs(run)) < 2 or run.k < 2:
        raise UsageError(
            "a race needs at least two configs, and a k of 2 or more.", "add a config or raise -k, or leave out --race"
        )


def rounds(
    workspace: Workspace, run: Manifest, may_start: Callable[[Config], bool]
) -> Iterator[tuple[str, list[TrialSpec]]]:
    """Yields a label and the trials of each round, for the caller to run. A run that is not a race has one round."""
    remaining = remaining_trials(workspace, run)
    while due := [spec for spec in remaining.due if may_start(spec.config)]:
        yield f"Round {due[0].repeat} of at most {run.k}" if run.is_race else "Running trials", due
        earlier_drops, remaining = len(remaining.drops), remaining_trials(workspace, run)
        for drop in remaining.drops[earlier_drops:]:
            reporter.get().note(str(drop))
        if not set(due).isdisjoint(remaining.due):
            return


def remaining_trials(workspace: Workspace, run: Manifest) -> RemainingTrials:
    """Works out what is left from the trials' records alone, so that a resumed race drops the same configs."""
    specs = list(trial_specs_of(workspace, run))
    if not run.is_race:
        left = [spec for spec in specs if not spec.is_done()]
        return RemainingTrials(left, left)
    racing = {config.config_id: config for config in competing_configs(run)}
    scores: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    drops: list[Drop] = []
    for repeat in range(1, run.k + 1):
        out = {drop.config for drop in drops}
        this_round = [spec for spec in specs if spec.repeat == repeat and spec.config not in out]
        if due := [spec for spec in this_round if not spec.is_done()]:
            later = [spec for spec in specs if spec.repeat > repeat and spec.config not in out]
            return RemainingTrials(due, due + later, drops)
        for spec in this_round:
            if outcome := spec.score():
                scores[spec.config.config_id][spec.task.task_id].append(outcome is Outcome.PASS)
        scored = {name: scores[name] for name in racing if scores[name]}
        losers = beaten(scored, entrants=len(competing_configs(run)), looks=run.k - 1) if repeat < run.k else {}
        drops += [Drop(racing[loser], racing[winner], repeat) for loser, winner in sorted(losers.items())]
        racing = {name: config for name, config in racing.items() if name not in losers}
        if len(racing) == 1:
            break
    return RemainingTrials([], [], drops)
