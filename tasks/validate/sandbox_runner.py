"""Runs a task's own scripts in fresh sandboxes, the way that a trial would."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment
from harbor.models.task.config import TaskConfig
from pydantic import Field

from ownbench.schemas.records import Frozen, SandboxKind
from ownbench.tasks.repo.patches import file_patches
from ownbench.tasks.sandbox.environment import open_sandbox
from ownbench.tasks.task_folder import (
    AGENT_PATCH,
    AGENT_USER,
    COLLECT_COMMAND,
    LEFT_OUT,
    ExpectedTests,
    RunnerCall,
    TaskFolder,
    left_out_in,
    write_json,
)
from ownbench.tasks.validate.classify import StageRun
from ownbench.tasks.validate.leaks import inventory_command
from ownbench.tasks.validate.probes.leaked_copies import telling_lines
from ownbench.warehouse.workspace import Workspace

SCRIPT_SECONDS = 300


class ScriptFailedError(Exception):
    """One of the task's scripts broke, so nothing was measured."""


class Results(Frozen):
    """What the grader wrote. It has no stages if the patch does not apply, or the project does not build."""

    format_version: int
    stages: tuple[StageRun, ...]
    failed_build_step: str | None = None
    not_graded: dict[str, str] = Field(default_factory=dict)


@dataclass
class SandboxRunner:
    workspace: Workspace
    kind: SandboxKind
    task: TaskFolder
    scratch: Path
    log: list[str] = field(default_factory=list)
    skipped_build_steps: list[str] = field(default_factory=list)
    _inventory: str | None = None
    _solution: bytes | None = None

    @contextlib.asynccontextmanager
    async def agents_sandbox(self) -> AsyncIterator[BaseEnvironment]:
        async with open_sandbox(self.workspace, self.kind, self.task) as sandbox:
            # Harbor starts the services of an agent's sandbox through its health check.
            if check := sandbox.task_env_config.healthcheck:
                await self.run(sandbox, check.command, seconds=int(check.timeout_sec))
            yield sandbox

    async def run(
        self, sandbox: BaseEnvironment, command: str, *, user: str = "root", seconds: int = SCRIPT_SECONDS
    ) -> str:
        result = await sandbox.exec(command, user=user, timeout_sec=seconds)
        output = f"{result.stdout or ''}{result.stderr or ''}"
        if result.return_code != 0:
            self.log.append(output)
            raise ScriptFailedError(
                f"`{command.splitlines()[0]}` ended with status {result.return_code}: {' '.join(output.split())[-300:]}"
            )
        return output

    async def inventory(self) -> str:
        """What the agent's sandbox holds, as inventory.sh lists it."""
        if self._inventory is None:
            lines = self.scratch / "telling-lines"
            lines.write_text("".join(f"{line}\n" for line in telling_lines(self.task.reference.read_bytes())), "utf-8")
            async with self.agents_sandbox() as sandbox:
                await sandbox.upload_file(lines, f"/logs/{lines.name}")
                self._inventory = await self.run(sandbox, inventory_command(self.task.plan()), user=AGENT_USER)
                # This saves a sandbox. If it fails, the gate that needs the solution tries again and says why.
                with contextlib.suppress(ScriptFailedError):
                    self._solution = await self._solve(sandbox)
        return self._inventory

    async def run_tests(
        self, stages: Sequence[RunnerCall], *, solved: bool, rebuilds_all: bool = False
    ) -> list[StageRun]:
        """Runs the stages in one fresh sandbox, with the hidden tests and with or without the reference."""
        self.log.append(f"#### {'With' if solved else 'Without'} the reference, in a fresh sandbox\n")
        if not solved:
            return await self.measure(b"", stages)
        while True:
            expected = self._expecting(stages, keep_statuses=True, rebuilds_all=rebuilds_all)
            results = await self.grade(await self.solution(), expected)
            if results.failed_build_step is None:
                break
            self.skipped_build_steps.append(results.failed_build_step)
        if not results.stages:
            raise ScriptFailedError("The reference does not apply beside the hidden tests.")
        return list(results.stages)

    async def measure(self, patch: bytes, stages: Sequence[RunnerCall]) -> list[StageRun]:
        """The status of every test with this as the agent's work. If it does not build, no stage has a report."""
        results = await self.grade(patch, self._expecting(stages, keep_statuses=True))
        return list(results.stages) or [StageRun(name=it.name, seconds=0, timed_out=False, missed=()) for it in stages]

    async def passes(self, patch: bytes, stages: Sequence[RunnerCall], confirmations: int = 0) -> bool:
        """Whether every test that the stages expect passes with this as the agent's work."""
        plain = [stage.model_copy(update={"canary": False}) for stage in stages]
        try:
            runs = (await self.grade(patch, self._expecting(plain, confirmations=confirmations))).stages
        except ScriptFailedError:  # such as a service that does not start on half of a change
            return False
        return len(runs) == len(stages) and not any(run.missed for run in runs)

    async def grade(self, patch: bytes, expected: ExpectedTests | None = None) -> Results:
        """Runs the task's grader on a patch, by default as a trial does."""
        (self.scratch / "agent.patch").write_bytes(patch)
        tests = TaskFolder(self.scratch)
        shutil.copytree(self.task.tests, tests.tests, dirs_exist_ok=True)
        if expected:
            write_json(tests.expected_file, expected)
        limit = TaskConfig.model_validate_toml(self.task.config.read_text(encoding="utf-8")).verifier.timeout_sec
        async with open_sandbox(self.workspace, self.kind, self.task) as sandbox:
            await sandbox.upload_dir(tests.tests, "/tests")
            await sandbox.upload_file(self.scratch / "agent.patch", AGENT_PATCH)
            self.log.append(await self.run(sandbox, "bash /tests/test.sh", seconds=int(limit)))
            await sandbox.download_file("/logs/verifier/results.json", self.scratch / "results.json")
        return Results.model_validate_json((self.scratch / "results.json").read_bytes())

    def _expecting(self, stages: Sequence[RunnerCall], **options: Any) -> ExpectedTests:
        return ExpectedTests(stages=tuple(stages), skipped_build_steps=tuple(self.skipped_build_steps), **options)

    def ignored_files(self) -> list[str]:
        """The files of the reference that never reach the verifier, since the repository ignores them."""
        collected = {file.name for file in file_patches(self._solution or b"")}
        return [file.name for file in file_patches(self.task.reference.read_bytes()) if file.name not in collected]

    async def solution(self) -> bytes:
        """The oracle's work, after the same journey from sandbox to verifier as any agent's."""
        if self._solution is None:
            async with self.agents_sandbox() as sandbox:
                self._solution = await self._solve(sandbox)
        return self._solution

    async def solution_with(self, files: Mapping[str, bytes]) -> bytes:
        """The same, but with these contents for some of its files."""
        async with self.agents_sandbox() as sandbox:
            return await self._solve(sandbox, files)

    async def collect(self, sandbox: BaseEnvironment) -> bytes:
        """The work that has been done in a sandbox, as the patch that a verifier would get."""
        await self.run(sandbox, COLLECT_COMMAND)
        await sandbox.download_file(AGENT_PATCH, self.scratch / "collected.patch")
        return (self.scratch / "collected.patch").read_bytes()

    async def left_out(self, sandbox: BaseEnvironment) -> dict[str, str]:
        """What `collect` passed over, and why."""
        return left_out_in((await self.run(sandbox, f"cat {LEFT_OUT} 2>/dev/null || true")).encode())

    async def _solve(self, sandbox: BaseEnvironment, files: Mapping[str, bytes] | None = None) -> bytes:
        await sandbox.upload_dir(self.task.solution, "/solution")
        await self.run(sandbox, "bash /solution/solve.sh", user=AGENT_USER)
        for path, content in (files or {}).items():
            (self.scratch / "content").write_bytes(content)
            await sandbox.upload_file(self.scratch / "content", f"/repo/{path}")
        return await self.collect(sandbox)
