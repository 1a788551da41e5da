"""What the author may alter about a task, and how one attempt compares with another."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue

from ownbench.schemas.changes import Rejection
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.task_folder import Draft
from ownbench.tasks.validate.gates import environment_builds, hides_the_future
from ownbench.tasks.validate.validate import ValidationResult

type Repair = Mapping[str, Mapping[str, JsonValue]]
"""Settings, by the project's path."""


@dataclass(frozen=True)
class Proposal:
    reference: bytes
    hidden_tests: bytes
    statement: str | None = None
    """None stands for the mined one."""
    ignored_tests: tuple[str, ...] = ()
    repair: Repair = field(default_factory=dict)
    wrote_tests: bool = False

    @property
    def holds_model_code(self) -> bool:
        return self.wrote_tests or bool(self.repair)


def repaired(project: ProjectSettings, repair: Repair) -> ProjectSettings:
    return ProjectSettings.model_validate({**project.model_dump(exclude_unset=True), **repair.get(project.path, {})})


@dataclass(frozen=True)
class ProposalResult:
    """A design, and how it fared. It has either a draft and its findings, or the reason that none could be written."""

    proposal: Proposal
    draft: Draft | None = None
    findings: ValidationResult = field(default_factory=lambda: ValidationResult((), {}))
    obstacle: Rejection | None = None

    @property
    def is_valid(self) -> bool:
        return self.draft is not None and self.findings.failed_gate is None

    @property
    def failed_probes(self) -> set[str]:
        return {probe.probe for probe in self.findings.probes if not probe.passed}

    @property
    def has_a_sandbox(self) -> bool:
        """Whether other tests could still make it a task."""
        failed = self.findings.failed_gate
        return self.draft is not None and not (
            failed and failed.gate in (environment_builds.__name__, hides_the_future.__name__)
        )

    @property
    def blames_the_recipe(self) -> bool:
        failed = self.findings.failed_gate
        return not self.has_a_sandbox or bool(failed and self.proposal.hidden_tests and failed.suspects_recipe)

    @property
    def failure(self) -> str | None:
        if self.obstacle:
            return f"It {self.obstacle.reason}. {self.obstacle.detail}"
        if self.has_a_sandbox and not self.proposal.hidden_tests:
            return "It has no hidden tests."
        failed = self.findings.failed_gate
        return f"It failed {failed.gate}. {failed.detail}" if failed else None

    def why_worse_than(self, other: "ProposalResult") -> str | None:
        """Nothing invalid is kept, nor anything that fails a probe which the other passes."""
        if not self.is_valid:
            return self.failure
        new = self.failed_probes - other.failed_probes if other.is_valid else set()
        return " ".join(probe.detail for probe in self.findings.probes if probe.probe in new) or None
