"""Runs a task's own scripts in fresh sandboxes, the way that a trial would."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harbor.environments.base import BaseEnvironment

from ownbench.schemas.records import Frozen, SandboxKind
from ownbench.tasks.layout import AGENT_PATCH, AGENT_USER, COLLECT_COMMAND, Expected, Stage, TaskFolder, write_json
from ownbench.tasks.patches import file_patches
from ownbench.tasks.sandbox.environment import open_sandbox
from ownbench.tasks.validate.copies import telling_lines
from ownbench.tasks.validate.leaks import inventory_command
from ownbench.tasks.validate.sorting import StageRun
from ownbench.warehouse.workspace import Workspace

SCRIPT_SECONDS = 300


class ScriptFailedError(Exception):
    """One of the task's scripts broke, so nothing was measured."""


class _Results(Frozen):
    format_version: int
    stages: tuple[StageRun, ...]


@dataclass
class Bench:
    workspace: Workspace
    kind: SandboxKind
    task: TaskFolder
    scratch: Path
    log: list[str] = field(default_factory=list)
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
                    await self._solve(sandbox)
        return self._inventory

    async def run_tests(self, stages: Sequence[Stage], *, solved: bool) -> tuple[StageRun, ...]:
        """Runs the stages in one fresh sandbox, with the hidden tests and with or without the reference."""
        patch = await self._solution_as_collected() if solved else b""
        self.log.append(f"#### {'With' if solved else 'Without'} the reference, in a fresh sandbox\n")
        runs = await self.grade(patch, stages)
        if len(runs) != len(stages):
            raise ScriptFailedError("The reference does not apply beside the hidden tests.")
        return runs

    async def passes(self, patch: bytes, stages: Sequence[Stage]) -> bool:
        """Whether every test that the stages expect passes with this as the agent's work."""
        try:
            runs = await self.grade(patch, stages)
        except ScriptFailedError:  # such as a service that does not start on half of a change
            return False
        return len(runs) == len(stages) and not any(run.missed for run in runs)

    async def grade(self, patch: bytes, stages: Sequence[Stage]) -> tuple[StageRun, ...]:
        (self.scratch / "agent.patch").write_bytes(patch)
        tests = TaskFolder(self.scratch)
        shutil.copytree(self.task.tests, tests.tests, dirs_exist_ok=True)
        write_json(tests.expected_file, Expected(stages=tuple(stages), keep_statuses=True))
        async with open_sandbox(self.workspace, self.kind, self.task) as sandbox:
            await sandbox.upload_dir(tests.tests, "/tests")
            await sandbox.upload_file(self.scratch / "agent.patch", AGENT_PATCH)
            limit = SCRIPT_SECONDS + sum(stage.seconds for stage in stages)
            self.log.append(await self.run(sandbox, "bash /tests/test.sh", seconds=limit))
            await sandbox.download_file("/logs/verifier/results.json", self.scratch / "results.json")
        return _Results.model_validate_json((self.scratch / "results.json").read_bytes()).stages

    def ignored_files(self) -> list[str]:
        """The files of the reference that never reach the verifier, since the repository ignores them."""
        collected = {file.first_line for file in file_patches(self._solution or b"")}
        lost = (file.first_line for file in file_patches(self.task.reference.read_bytes()))
        return [line.decode().rpartition(" b/")[2] for line in lost if line not in collected]

    async def _solution_as_collected(self) -> bytes:
        """The oracle's work, after the same journey from sandbox to verifier as any agent's."""
        if self._solution is not None:
            return self._solution
        async with self.agents_sandbox() as sandbox:
            return await self._solve(sandbox)

    async def _solve(self, sandbox: BaseEnvironment) -> bytes:
        await sandbox.upload_dir(self.task.solution, "/solution")
        await self.run(sandbox, "bash /solution/solve.sh", user=AGENT_USER)
        await self.run(sandbox, COLLECT_COMMAND)
        await sandbox.download_file(AGENT_PATCH, self.scratch / "solution.patch")
        self._solution = (self.scratch / "solution.patch").read_bytes()
        return self._solution
