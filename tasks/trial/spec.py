"""Identifies the trials of a run, and decides whether each needs another attempt.

A trial gets one scored attempt: a pass, fail, timeout or hack is final. An attempt that ends in an environment error is
retried, up to three such attempts in all (`MAX_ENV_ERRORS`), after which the trial stays unscored. A cancelled attempt
does not count, and is repeated when the run resumes. flows/run.py does the retrying.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from ownbench.schemas.records import Config, Manifest, Outcome, TaskRef, Trial
from ownbench.warehouse.store import Reader
from ownbench.warehouse.workspace import Workspace

MAX_ENV_ERRORS = 3


@dataclass(frozen=True)
class TrialSpec:
    """Identifies one trial: one repeat of one config on one task. Its attempts are numbered from 1."""

    workspace: Workspace
    run_id: str
    task: TaskRef
    config: Config
    repeat: int

    @property
    def name(self) -> str:
        return f"{self.task.task_id} {self.config.name} #{self.repeat}"

    def trial_id(self, attempt: int) -> str:
        return f"{self.task.task_id}__{self.config.name}__r{self.repeat}a{attempt}__{self.run_id.rpartition('-')[2]}"

    def folder(self, attempt: int) -> Path:
        return self.workspace.run_folder(self.run_id) / self.trial_id(attempt)

    def record(self, attempt: int) -> Path:
        """Returns the path of an attempt's record."""
        return self.folder(attempt) / "trial.json"

    def attempts(self) -> list[int]:
        """Returns the numbers of the attempts that were started."""
        return list(takewhile(lambda attempt: self.folder(attempt).exists(), count(1)))

    def score(self) -> Outcome | None:
        """Returns the outcome of the trial's scored attempt, or None if it has none."""
        return next((outcome for outcome in self._outcomes() if outcome.is_scored), None)

    def is_done(self) -> bool:
        """Tells whether the trial is scored or has used all its attempts. An unreadable record does not count."""
        outcomes = self._outcomes()
        return any(outcome.is_scored for outcome in outcomes) or outcomes.count(Outcome.ENV_ERROR) >= MAX_ENV_ERRORS

    def _outcomes(self) -> list[Outcome]:
        records = (Reader(self.workspace).read_file(Trial, self.record(attempt)) for attempt in self.attempts())
        return [trial.outcome for trial in records if trial]


def trial_specs_of(workspace: Workspace, manifest: Manifest) -> Iterator[TrialSpec]:
    """Yields a run's trials one repeat at a time, so that a run which stops early has treated all configs alike."""
    for repeat in range(1, manifest.k + 1):
        for task in manifest.tasks:
            for config in manifest.configs:
                yield TrialSpec(workspace, manifest.run_id, task, config, repeat)
