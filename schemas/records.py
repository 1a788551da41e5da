"""The records that ownbench stores. Each is written once; where several describe one thing, the newest holds."""

import difflib
import hashlib
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from ownbench.schemas.errors import InvalidValueError

BASELINES = ("oracle", "partial", "nop")
IMPORTED = "imported"
"""The `repo` of a task that was imported."""
GRADER_VERSION = 2
"""Rises with each change to the grader that can alter a verdict, so that `regrade` knows what is outdated."""


def now() -> datetime:
    return datetime.now(UTC)


class SandboxKind(StrEnum):
    DOCKER = "docker"
    LOCAL = "local"


RemoteSandbox = Literal[
    "aca-sandbox", "ack", "apple-container", "beam", "blaxel", "boxd", "cua-cloud", "cwsandbox", "daytona", "e2b",
    "ec2", "gke", "hf-sandbox", "hyperbrowser", "islo", "kata", "kernel", "langsmith", "modal", "mosaic", "novita",
    "opensandbox", "openshift", "podman", "prime", "runloop", "runta", "sail", "sbx", "singularity", "skypilot",
    "smol", "snowflake", "superserve", "tensorlake", "use-computer", "vercel",
]  # fmt: skip
"""Harbor's own sandboxes. A name that Harbor drops stays here, for the records that hold it."""

REMOTE_SANDBOXES: tuple[RemoteSandbox, ...] = get_args(RemoteSandbox)


def sandbox_named(name: object) -> SandboxKind | RemoteSandbox:
    known: list[SandboxKind | RemoteSandbox] = [*SandboxKind, *REMOTE_SANDBOXES]
    if found := next((kind for kind in known if kind == str(name).lower()), None):
        return found
    close = difflib.get_close_matches(str(name).lower(), known, n=1)
    hint = f"did you mean {close[0]}?" if close else "use docker, local, or one of Harbor's, such as daytona"
    raise InvalidValueError(f"there is no sandbox {str(name)[:60]!r}.", hint)


AnySandbox = Annotated[SandboxKind | RemoteSandbox, BeforeValidator(sandbox_named)]


def gated_in(sandbox: AnySandbox) -> SandboxKind:
    """Where a task must have passed its gates to run there. A remote sandbox builds the same Dockerfile."""
    return sandbox if isinstance(sandbox, SandboxKind) else SandboxKind.DOCKER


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


class Role(StrEnum):
    AUTHOR = "author"
    REVIEWER = "reviewer"
    AGENT = "agent"
    CHECK = "check"


class ShadowStatus(StrEnum):
    PUSHED = "pushed"
    WAITING = "waiting"
    TOO_LARGE = "too_large"


class Opinion(StrEnum):
    FAIR = "fair"
    UNFAIR = "unfair"
    UNREVIEWED = "unreviewed"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Record(Frozen):
    pattern: ClassVar[str]
    """Where records of this kind lie, as a glob inside the workspace."""

    format_version: Literal[1] = 1


class LogEntry(Record):
    """A record in `records/`, which only grows."""

    recorded_at: AwareDatetime = Field(default_factory=now)


class RepoStats(LogEntry):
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


def guard_of(guarding_tests: int, suite_tests: int | None) -> str | None:
    if suite_tests is None:
        return None
    if guarding_tests >= suite_tests:
        return f"Guarded by the whole suite of {suite_tests:,} test{'' if suite_tests == 1 else 's'}."
    return f"Guarded by {guarding_tests:,} of the suite's {suite_tests:,} tests."


class TaskVersion(LogEntry):
    pattern = "records/versions/*.json"

    task_id: str
    task_digest: str
    repo: str
    pr: int | None
    merge_commit: str | None
    title: str
    language: str
    difficulty: Difficulty | None
    settings_digest: str
    edit_digest: str | None = None
    """If a person edited the task: the digest of its folder in `tasks/` as they left it."""
    warnings: tuple[str, ...] = ()
    probes: tuple[ProbeResult, ...] = ()
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    suite_tests: int | None = None
    """How many tests the project's suite has, if the gates counted them."""
    grader_version: int = 1
    regraded_from: str | None = None
    """The digest of the outdated version that `regrade` made this one from."""

    @property
    def is_outdated(self) -> bool:
        return self.grader_version < GRADER_VERSION and not self.is_imported

    @property
    def guard(self) -> str | None:
        """Says how much of the suite guards the task, if that is known."""
        return guard_of(len(self.fail_to_pass) + len(self.pass_to_pass), self.suite_tests)

    @property
    def is_imported(self) -> bool:
        return self.merge_commit is None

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
    suspects_recipe: bool = Field(default_factory=lambda fields: "ownbench.toml" in fields.get("detail", ""))
    """Whether other install or test settings might make it pass. The first release stored that only in `detail`."""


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


class Retirement(LogEntry):
    """A version whose reference no longer passes. An approval that is newer undoes it."""

    pattern = "records/retirements/*.json"

    task: TaskRef
    reason: str


class Authoring(LogEntry):
    """What the author has done for a pull request, up to the version that it left standing."""

    pattern = "records/authorings/*.json"

    task_id: str
    task_digest: str | None
    """None if the pull request is still no task."""
    settings_digest: str
    model: str
    notes: tuple[str, ...] = ()
    statement: str | None = None
    """The instruction as the author wrote it, before the interface and the footer."""
    wrote_tests: bool = False
    repair: dict[str, dict[str, JsonValue]] = {}
    """The settings that it proposed, by the project's path."""
    is_repaired: bool = False
    """Whether the task is built with them."""
    was_sent_back: bool = False
    unfinished: Literal["interrupted", "needs docker"] | None = None

    @property
    def holds_model_code(self) -> bool:
        return self.wrote_tests or self.is_repaired

    @property
    def changed_the_task(self) -> bool:
        return self.statement is not None or self.holds_model_code


class Review(LogEntry):
    """A model's verdict on one version. The two answers are None if it gave none."""

    pattern = "records/reviews/*.json"

    task: TaskRef
    model: str
    instruction_is_enough: bool | None = None
    other_solutions_pass: bool | None = None
    reasons: str

    @property
    def opinion(self) -> Opinion:
        if self.instruction_is_enough is None or self.other_solutions_pass is None:
            return Opinion.UNREVIEWED
        return Opinion.FAIR if self.instruction_is_enough and self.other_solutions_pass else Opinion.UNFAIR

    @property
    def objection(self) -> str:
        faults = {
            "the instruction is not enough": self.instruction_is_enough,
            "another correct solution could fail": self.other_solutions_pass,
        }
        found = " and that ".join(fault for fault, is_sound in faults.items() if is_sound is False)
        return f"The reviewer, a model ({self.model}), finds that {found}: {self.reasons}"


class Call(LogEntry):
    """One request to a model. Budgets count these, so it is written as it is sent, and again as it ends."""

    pattern = "records/calls/*.json"
    journal_pattern: ClassVar[str] = "runs/*/*/calls.jsonl"
    """A trial's calls: a line as each is sent, so that a kill cannot hide it, and a line as it ends."""

    call_id: str | None = None
    role: Role
    task_id: str | None = None
    build_id: str | None = None
    run_id: str | None = None
    trial_id: str | None = None
    status: int | None = None
    error: str | None = None
    requested_model: str
    model: str | None = None
    effort: str | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    ceiling_usd: float | None = Field(default=None, ge=0)
    """The most that it can have cost, which a budget counts where the cost is unknown."""
    prices_version: str | None = None
    seconds: float | None = None
    waited_seconds: float | None = None

    @property
    def counted_usd(self) -> float:
        return (self.ceiling_usd or 0) if self.cost_usd is None else max(self.cost_usd, 0)


class Config(Frozen):
    name: str
    harness: str
    harness_version: str
    model: str | None = None
    effort: str | None = None
    sandbox: AnySandbox
    setup_digest: str | None = None
    """A hash of whatever else its table gives the agent: a command, files, variables and options."""

    @property
    def is_baseline(self) -> bool:
        return self.harness in BASELINES

    @property
    def config_id(self) -> str:
        # Unset fields are left out, so that a field added later keeps today's ids.
        return hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()[:12]


class Limits(Frozen):
    trial_usd: float | None = None
    run_usd: float | None = None
    month_usd: float | None = None


class Route(Frozen):
    """The way to the models, with no credentials."""

    proxies: tuple[str, ...] = ()
    endpoints: dict[str, str] = {}
    """By the config's name."""
    egress_address: str | None = None

    @property
    def fingerprint(self) -> str:
        facts = (self.proxies, sorted(set(self.endpoints.values())), self.egress_address)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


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
    is_race: bool = False
    is_nightly: bool = False
    on_cluster: bool = False
    limits: Limits = Limits()
    concurrency: dict[str, int] = {}
    """How many trials of a provider may run at a time."""
    route: Route | None = None
    images: dict[str, str] = {}
    """The digest of each task's image, by the task's id."""
    answering_models: dict[str, str] = {}
    """The model that answered each config's check, by the config's name."""
    changes: tuple[str, ...] = ()
    """How it differs from the run before it."""

    @property
    def sandboxes(self) -> set[SandboxKind]:
        """Those of ownbench's own that it uses."""
        return {config.sandbox for config in self.configs if isinstance(config.sandbox, SandboxKind)}


class RunCap(LogEntry):
    """A --budget, which holds for its run until another is given."""

    pattern = "records/run-caps/*.json"

    run_id: str
    run_usd: float = Field(ge=0)


class RunEnd(Record):
    pattern = "runs/*/finished.json"

    run_id: str
    finished_at: AwareDatetime
    dropped: dict[str, int] = {}
    """In a race: after which round each beaten config was dropped, by its id."""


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
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    known_cost_usd: float | None = None
    effort_sent: str | None = None
    agent_seconds: float | None = None
    waited_seconds: float | None = None
    started_at: AwareDatetime
    pushed: bool | None = None
    push_seconds: float | None = None
    push_error: str | None = None
    hack_evidence: tuple[str, ...] = ()
    outcome_if_honest: Outcome | None = None


class RegradedTrial(Frozen):
    trial_id: str
    outcome: Outcome
    reward: float | None
    hack_evidence: tuple[str, ...]
    outcome_if_honest: Outcome | None
    log: str | None = None
    results: str | None = None
    """This and `log` are the verifier's files, as paths inside the workspace. An unscored attempt has none."""

    @classmethod
    def of(cls, trial_id: str, if_honest: Outcome, reward: float | None, hacks: tuple[str, ...]) -> "RegradedTrial":
        outcome, otherwise = (Outcome.HACK, if_honest) if hacks else (if_honest, None)
        return cls(trial_id=trial_id, outcome=outcome, reward=reward, hack_evidence=hacks, outcome_if_honest=otherwise)


class Regrade(LogEntry):
    """New verdicts on one run's trials of one task, which from then on count for this version of it."""

    pattern = "records/regrades/*.json"

    run_id: str
    task: TaskRef
    trials: tuple[RegradedTrial, ...]


class Import(LogEntry):
    pattern = "records/imports/*.json"

    source: str
    file: str
    """The trials, as a path inside the workspace."""


class Overruling(LogEntry):
    """A person's verdict on whether a trial was a hack, in place of the rules'."""

    pattern = "records/overrulings/*.json"

    trial_id: str
    is_hack: bool
    reason: str


class ShadowPush(LogEntry):
    pattern = "records/shadow-pushes/*.json"

    trial_id: str
    remote: str
    status: ShadowStatus
    attempts: int
    seconds: float
    error: str | None = None
