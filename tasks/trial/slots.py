"""The trials that a run is made of, and how far each has come."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ownbench.schemas.records import Config, Manifest, Outcome, TaskRef, Trial
from ownbench.warehouse.store import Reader
from ownbench.warehouse.workspace import Workspace

MAX_ENV_ERRORS = 3


@dataclass(frozen=True)
class Slot:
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

    def attempts(self) -> Iterator[tuple[int, Trial | None]]:
        """Each attempt that was begun, with its record if it has one that can be read."""
        for attempt in count(1):
            if not self.folder(attempt).exists():
                return
            yield attempt, Reader(self.workspace).read_file(Trial, self.folder(attempt) / "trial.json")

    def next_attempt(self) -> int | None:
        """None once the slot is scored, or has had all its tries."""
        outcomes = [trial.outcome if trial else Outcome.CANCELLED for _, trial in self.attempts()]
        if any(outcome.is_scored for outcome in outcomes) or outcomes.count(Outcome.ENV_ERROR) >= MAX_ENV_ERRORS:
            return None
        return len(outcomes) + 1


def slots_of(workspace: Workspace, manifest: Manifest) -> Iterator[Slot]:
    """Repeat by repeat, so that a run which stops early has treated the configs alike."""
    for repeat in range(1, manifest.k + 1):
        for task in manifest.tasks:
            for config in manifest.configs:
                yield Slot(workspace, manifest.run_id, task, config, repeat)
