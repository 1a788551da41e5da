"""What the records say about each candidate and task today."""

from dataclasses import dataclass, field

from ownbench.schemas.records import (
    Authoring,
    Candidate,
    Decision,
    Opinion,
    Retirement,
    Review,
    SandboxKind,
    Status,
    TaskRef,
    TaskVersion,
    Validation,
)
from ownbench.warehouse.store import Reader
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Catalog:
    candidates: dict[tuple[str, str], Candidate]
    """By repository and merge commit."""
    versions: dict[TaskRef, TaskVersion]
    current: dict[str, TaskVersion]
    validations: dict[tuple[TaskRef, SandboxKind], Validation]
    decisions: dict[TaskRef, Decision]
    last_decisions: dict[str, Decision]
    authorings: dict[tuple[str, str | None], Authoring]
    """By task and digest, which is None for a pull request that is still no task."""
    reviews: dict[TaskRef, Review]
    retirements: dict[TaskRef, Retirement] = field(default_factory=dict)

    @classmethod
    def of(cls, workspace: Workspace) -> "Catalog":
        return cls.read(Reader(workspace))

    @classmethod
    def read(cls, reader: Reader) -> "Catalog":
        versions = reader.read_log(TaskVersion)
        decisions = reader.read_log(Decision)
        return cls(
            candidates={(c.repo, c.merge_commit): c for c in reader.read_log(Candidate)},
            versions={version.ref: version for version in versions},
            current={version.task_id: version for version in versions},
            validations={(v.task, v.sandbox): v for v in reader.read_log(Validation)},
            decisions={decision.task: decision for decision in decisions},
            last_decisions={decision.task.task_id: decision for decision in decisions},
            authorings={(a.task_id, a.task_digest): a for a in reader.read_log(Authoring)},
            reviews={review.task: review for review in reader.read_log(Review)},
            retirements={retirement.task: retirement for retirement in reader.read_log(Retirement)},
        )

    def validations_of(self, task: TaskRef) -> list[Validation]:
        return [self.validations[task, kind] for kind in SandboxKind if (task, kind) in self.validations]

    def valid_in(self, task: TaskRef) -> list[SandboxKind]:
        return [found.sandbox for found in self.validations_of(task) if found.failed_gate is None]

    def decision(self, task: TaskRef) -> Decision | None:
        """An approval is for one version; a rejection holds for every version until it is reversed."""
        last = self.last_decisions.get(task.task_id)
        return last if last and last.status is Status.REJECTED else self.decisions.get(task)

    def status(self, task: TaskRef) -> Status:
        awaits_its_gates = self.versions[task].is_imported and not self.validations_of(task)
        if not (self.valid_in(task) or awaits_its_gates):
            return Status.INVALID
        if self.retirement(task):
            return Status.RETIRED
        decision = self.decision(task)
        return decision.status if decision else Status.PENDING

    def retirement(self, task: TaskRef) -> Retirement | None:
        """A person's later decision overrides it."""
        found, decision = self.retirements.get(task), self.decision(task)
        return None if found and decision and decision.recorded_at > found.recorded_at else found

    def authoring(self, task: TaskRef) -> Authoring | None:
        return self.authorings.get((task.task_id, task.task_digest))

    def opinion(self, task: TaskRef) -> Opinion:
        """The reviewer's, which holds only for the version that it saw."""
        return self.reviews[task].opinion if task in self.reviews else Opinion.UNREVIEWED

    def warnings(self, task: TaskRef) -> list[str]:
        """What a person should know before approving it."""
        version = self.versions[task]
        objections = [self.reviews[task].objection] if self.opinion(task) is Opinion.UNFAIR else []
        return [*version.warnings, *(probe.detail for probe in version.probes if not probe.passed), *objections]

    def tasks(self, *statuses: Status) -> list[TaskVersion]:
        """The current versions that have one of these statuses."""
        return [task for _, task in sorted(self.current.items()) if self.status(task.ref) in statuses]
