"""The trials that a run is made of, and how far each has come."""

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
    """One repeat of one config on one task. It takes attempts until one is scored."""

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
        return self.folder(attempt) / "trial.json"

    def attempts(self) -> list[int]:
        """The attempts that were begun."""
        return list(takewhile(lambda attempt: self.folder(attempt).exists(), count(1)))

    def score(self) -> Outcome | None:
        """The outcome of the attempt that counts."""
        return next((outcome for outcome in self._outcomes() if outcome.is_scored), None)

    def is_done(self) -> bool:
        """Whether it is scored, or has had all its tries. An attempt with no readable record is neither."""
        outcomes = self._outcomes()
        return any(outcome.is_scored for outcome in outcomes) or outcomes.count(Outcome.ENV_ERROR) >= MAX_ENV_ERRORS

    def _outcomes(self) -> list[Outcome]:
        records = (Reader(self.workspace).read_file(Trial, self.record(attempt)) for attempt in self.attempts())
        return [trial.outcome for trial in records if trial]


def trial_specs_of(workspace: Workspace, manifest: Manifest) -> Iterator[TrialSpec]:
    """Repeat by repeat, so that a run which stops early has treated the configs alike."""
    for repeat in range(1, manifest.k + 1):
        for task in manifest.tasks:
            for config in manifest.configs:
                yield TrialSpec(workspace, manifest.run_id, task, config, repeat)
