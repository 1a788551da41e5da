"""The files of a task, which building writes and validation and trials read. docs/tasks.md describes them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ownbench.schemas.records import Difficulty, Frozen
from ownbench.tasks.paths import within

AGENT_USER = "agent"
COLLECT_COMMAND = "bash /opt/ownbench/project/collect.sh"
AGENT_PATCH = "/logs/artifacts/agent.patch"


class Plan(Frozen):
    """How a task's tests are run, and which of them the change concerns."""

    format_version: Literal[1] = 1
    project: str
    command: str
    id_style: Literal["pytest", "dotted"]
    test_path_pattern: str
    """An agent's changes to these paths are dropped."""
    test_seconds: int
    changed_files: tuple[str, ...]
    """The changed test files that the runner can be pointed at."""
    support_changed: bool
    """Whether the hidden tests also change fixtures or helpers, which any test may use."""
    rest_arguments: tuple[str, ...]
    nearby_files: tuple[str, ...] | None
    """What stands in for a slow suite; None if the command takes no files."""
    changed_paths: tuple[str, ...]

    @property
    def source_paths(self) -> list[str]:
        """What the reference changes, from the project's folder."""
        changed = (path for path in self.changed_paths if not re.search(self.test_path_pattern, path))
        return [inside for path in changed if (inside := within(self.project, path))]


class Stage(Frozen):
    """One call of the test runner, and the tests that it must report as passed."""

    name: str
    arguments: tuple[str, ...]
    seconds: int
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()


class Expected(Frozen):
    format_version: Literal[1] = 1
    stages: tuple[Stage, ...]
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

    def plan(self) -> Plan:
        return Plan.model_validate_json(self.plan_file.read_bytes())

    def expected(self) -> Expected | None:
        """None until the task has passed its gates."""
        if not self.expected_file.exists():
            return None
        return Expected.model_validate_json(self.expected_file.read_bytes())


@dataclass(frozen=True)
class Draft:
    """A task that has yet to face the gates."""

    folder: TaskFolder
    language: str
    difficulty: Difficulty
    warnings: tuple[str, ...]


def write_json(path: Path, model: Frozen) -> None:
    path.write_text(model.model_dump_json(indent=2) + "\n", encoding="utf-8")
