"""The files of a task, which building writes and validation and trials read. docs/tasks.md describes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from ownbench.schemas.records import GRADER_VERSION, Difficulty, Frozen, ProbeResult

AGENT_USER = "agent"
COLLECT_COMMAND = "bash /opt/ownbench/project/collect.sh"
AGENT_PATCH = "/logs/artifacts/agent.patch"
# In an attempt's folder.
KEPT_PATCH, TEST_RESULTS = f"artifacts{AGENT_PATCH}", "verifier/results.json"
LEFT_OUT = "/logs/artifacts/left-out.txt"
"""What collecting the patch passed over: a path and the reason on each line."""
KEPT_LEFT_OUT = f"artifacts{LEFT_OUT}"
BUNDLE = "remote/pushed.bundle"
CONFIRMATIONS = 2
LONGEST_SUITE_SECONDS = 7200
"""How long the gates wait for a suite, unless the settings give `test_seconds`."""
STAGE_LIMITS = (600, 1800, 7200, 28_800)


class Suite(Frozen):
    """How one project's tests are run, and which of them the change concerns."""

    # A plan of the first grader also has `nearby_files`.
    model_config = ConfigDict(extra="ignore")

    project: str
    command: str
    id_style: Literal["pytest", "dotted"]
    id_prefix: str
    """Tells this project's tests from another's."""
    test_seconds: int | None
    """None leaves the limit of each stage to the gates."""
    changed_files: tuple[str, ...]
    """The changed test files that the runner can be pointed at."""
    support_changed: bool
    """Whether the hidden tests also change fixtures or helpers, which any test may use."""
    rest_arguments: tuple[str, ...]
    other_files: tuple[str, ...] = ()
    """The test files that the changed ones do not bring with them."""
    regression_tests: Literal["all", "affected"] = "all"
    rebuild: tuple[str, ...] = ()
    rebuild_folders: tuple[str, ...] = ()
    runs_doctests: bool = False
    binds_fixed_port: bool = False
    """If so, local sandboxes run these tests one at a time."""


class VerifierPlan(Frozen):
    format_version: Literal[1] = 1
    grader_version: int = 1
    suites: tuple[Suite, ...] = Field(min_length=1)
    test_path_pattern: str
    """An agent's changes to these paths are not graded, unless they are among `source_files`."""
    test_files: tuple[str, ...] = ()
    """Nor are its changes to these."""
    source_files: tuple[str, ...] = ()
    runner_settings: dict[str, str] = Field(default_factory=dict)
    """The runner's part of each manifest in which the change alters that part."""
    changed_paths: tuple[str, ...]
    incidental_paths: tuple[str, ...] = ()
    """The reference's files that are not the product's, such as docs."""
    ignored_tests: tuple[str, ...] = ()
    """Tests that a person, or an author, has taken out of both lists."""


class RunnerCall(Frozen):
    """One call of the test runner, and the tests that it must report as passed."""

    project: str
    name: str
    arguments: tuple[str, ...]
    seconds: int
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    may_fail: tuple[str, ...] = ()
    """The tests, and the families of tests, that do not always pass with the reference."""
    counts_other_failures: bool = True
    """Off if the reference fails a test whose id changes, which could not be told from a new failure."""
    canary: bool = False
    """Whether the grader plants a test that must be reported as failed."""
    wildcards: tuple[str, ...] = ()
    """The types that equal everything, and that the tests compare with the reference too."""


class ExpectedTests(Frozen):
    format_version: Literal[1] = 1
    stages: tuple[RunnerCall, ...]
    suite_tests: int | None = None
    skipped_build_steps: tuple[str, ...] = ()
    """Those that fail with the reference, as one does that needs the network."""
    confirmations: int = CONFIRMATIONS
    """How often a stage may run again before a test that passed without the change counts as broken."""
    rebuilds_all: bool = False
    """Gates ask for every build step, whatever the patch changes."""
    keep_statuses: bool = False
    """Gates ask for every test's status; a trial keeps only what was missed."""

    @property
    def fail_to_pass(self) -> tuple[str, ...]:
        return tuple(test for stage in self.stages for test in stage.fail_to_pass)

    @property
    def pass_to_pass(self) -> tuple[str, ...]:
        return tuple(test for stage in self.stages for test in stage.pass_to_pass)


@dataclass(frozen=True)
class TaskFolder:
    path: Path

    @property
    def instruction(self) -> Path:
        return self.path / "instruction.md"

    @property
    def config(self) -> Path:
        return self.path / "task.toml"

    @property
    def environment(self) -> Path:
        return self.path / "environment"

    @property
    def tree(self) -> Path:
        return self.environment / "project" / "tree.tar"

    @property
    def solution(self) -> Path:
        return self.path / "solution"

    @property
    def reference(self) -> Path:
        return self.solution / "reference.patch"

    @property
    def tests(self) -> Path:
        return self.path / "tests"

    @property
    def hidden_tests(self) -> Path:
        return self.tests / "hidden.patch"

    @property
    def plan_file(self) -> Path:
        return self.tests / "plan.json"

    @property
    def expected_file(self) -> Path:
        return self.tests / "expected.json"

    @property
    def is_native(self) -> bool:
        """Whether it has this layout. An imported task may have only Harbor's."""
        return self.plan_file.is_file() and (self.environment / "dependencies" / "install.sh").is_file()

    @property
    def is_outdated(self) -> bool:
        """Whether it holds the grader of an earlier release."""
        return self.is_native and self.plan().grader_version < GRADER_VERSION

    def plan(self) -> VerifierPlan:
        return VerifierPlan.model_validate_json(self.plan_file.read_bytes())

    def expected(self) -> ExpectedTests | None:
        """None until the task has passed its gates."""
        if not self.expected_file.exists():
            return None
        return ExpectedTests.model_validate_json(self.expected_file.read_bytes())


@dataclass(frozen=True)
class Draft:
    """A task that has yet to face the gates."""

    folder: TaskFolder
    language: str
    difficulty: Difficulty | None
    warnings: tuple[str, ...]
    probes: tuple[ProbeResult, ...] = ()
    """Known already if the task has passed its gates in another sandbox."""


def left_out_in(listing: bytes) -> dict[str, str]:
    """The reason for each path in the text of `LEFT_OUT`."""
    rows = (line.rpartition("\t") for line in listing.decode(errors="replace").split("\n") if line)
    return {path: reason for path, _, reason in rows}


def write_json(path: Path, model: Frozen) -> None:
    path.write_text(model.model_dump_json(indent=2) + "\n", encoding="utf-8")
