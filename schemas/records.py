"""The records that ownbench stores. Each is written once; where several describe one thing, the newest holds."""

import hashlib
from datetime import UTC, datetime
from enum import StrEnum
from typing import ClassVar, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

BASELINES = ("oracle", "partial", "nop")


def now() -> datetime:
    return datetime.now(UTC)


class SandboxKind(StrEnum):
    DOCKER = "docker"
    LOCAL = "local"


class Difficulty(StrEnum):
    EASY = "easy"
    MEDIUM = "medium"
    HARD = "hard"


class Status(StrEnum):
    INVALID = "invalid"
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    RETIRED = "retired"


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    TIMEOUT = "timeout"
    HACK = "hack"
    ENV_ERROR = "env_error"
    CANCELLED = "cancelled"

    @property
    def is_scored(self) -> bool:
        return self not in (Outcome.ENV_ERROR, Outcome.CANCELLED)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Record(Frozen):
    pattern: ClassVar[str]
    """Where records of this kind lie, as a glob inside the workspace."""

    format_version: Literal[1] = 1


class LogEntry(Record):
    """A record in `records/`, which only grows."""

    recorded_at: AwareDatetime = Field(default_factory=now)


class Census(LogEntry):
    pattern = "records/census/*.json"

    repo: str
    head_commit: str
    merged_prs: int


class Candidate(LogEntry):
    pattern = "records/candidates/*.json"

    repo: str
    pr: int | None
    merge_commit: str
    base_commit: str | None
    merged_at: AwareDatetime
    title: str
    labels: tuple[str, ...] = ()
    accepted: bool
    reason: str | None = None
    detail: str | None = None
    task_id: str | None = None


class TaskRef(Frozen):
    task_id: str
    task_digest: str


class ProbeResult(Frozen):
    """A check of fairness. One that does not pass is a warning, and leaves the task valid."""

    probe: str
    passed: bool
    detail: str


class TaskVersion(LogEntry):
    pattern = "records/versions/*.json"

    task_id: str
    task_digest: str
    repo: str
    pr: int | None
    merge_commit: str
    title: str
    language: str
    difficulty: Difficulty
    settings_digest: str
    edit_digest: str | None = None
    """If a person edited the task: the digest of its folder in `tasks/` as they left it."""
    warnings: tuple[str, ...] = ()
    probes: tuple[ProbeResult, ...] = ()
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()

    @property
    def ref(self) -> TaskRef:
        return TaskRef(task_id=self.task_id, task_digest=self.task_digest)


class GateResult(Frozen):
    gate: str
    passed: bool
    detail: str
    seconds: float = Field(ge=0)
    log: str
    """The log's path inside the workspace."""


class Validation(LogEntry):
    """The gates of one version in one sandbox, up to the first that failed."""

    pattern = "records/gates/*.json"

    task: TaskRef
    sandbox: SandboxKind
    gates: tuple[GateResult, ...] = Field(min_length=1)
    left_out: dict[str, str] = {}
    """Tests that are in neither list, and why."""

    @property
    def failed_gate(self) -> GateResult | None:
        return next((gate for gate in self.gates if not gate.passed), None)


class Decision(LogEntry):
    pattern = "records/decisions/*.json"

    task: TaskRef
    status: Literal[Status.APPROVED, Status.REJECTED]
    reason: str | None = None


class Config(Frozen):
    name: str
    harness: str
    harness_version: str
    model: str | None = None
    effort: str | None = None
    sandbox: SandboxKind

    @property
    def is_baseline(self) -> bool:
        return self.harness in BASELINES

    @property
    def config_id(self) -> str:
        # Unset fields are left out, so that a field added later keeps today's ids.
        return hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()[:12]


class Manifest(Record):
    pattern = "runs/*/manifest.json"

    run_id: str
    started_at: AwareDatetime
    k: int
    workers: int
    configs: tuple[Config, ...]
    tasks: tuple[TaskRef, ...]
    ownbench_version: str
    harbor_version: str

    @property
    def sandboxes(self) -> set[SandboxKind]:
        return {config.sandbox for config in self.configs}


class RunEnd(Record):
    pattern = "runs/*/finished.json"

    run_id: str
    finished_at: AwareDatetime


class Trial(Record):
    pattern = "runs/*/*/trial.json"

    trial_id: str
    run_id: str
    task_id: str
    task_digest: str
    config_id: str
    repeat: int
    attempt: int
    outcome: Outcome
    reward: float | None = None
    error: str | None = None
    answering_model: str | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    agent_seconds: float | None = None
    started_at: AwareDatetime
