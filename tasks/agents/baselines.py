"""Defines the baselines `oracle`, `partial` and `nop`. A new one needs a class and an entry in `BASELINE_AGENTS`."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trial.config import AgentConfig

from ownbench.tasks.repo.patches import select_hunks
from ownbench.tasks.task_folder import TaskFolder

KEEP_CHANCE = 0.7


class Baseline(Protocol):
    """Describes a stand-in for an agent that calls no model."""

    @property
    def version(self) -> str:
        """Returns a version that is part of the config's id, so it must change whenever the behaviour does."""

    def agent_config(self, task: TaskFolder, repeat: int) -> AgentConfig: ...


@dataclass(frozen=True)
class HarborBaseline:
    """Runs a baseline that Harbor provides: `oracle` applies the reference, and `nop` does nothing."""

    name: str
    version: str = "1.0.0"

    def agent_config(self, task: TaskFolder, repeat: int) -> AgentConfig:
        return AgentConfig(name=self.name)


class BaselineFailedError(Exception):
    """Signals that a baseline could not run, which is always the sandbox's fault."""


def part_of(reference: bytes, repeat: int) -> bytes:
    """Returns a random subset of the reference's hunks, which is the same for the same reference and repeat."""
    chance = random.Random(b"%d\0" % repeat + reference)
    return select_hunks(reference, lambda: chance.random() < KEEP_CHANCE)


class PartialAgent(BaseAgent):
    """Applies a random part of the reference, as a Harbor agent that scores between `oracle` and `nop`."""

    VERSION = "1.0.0"

    def __init__(self, *args: Any, reference: str, repeat: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._patch = part_of(Path(reference).read_bytes(), repeat)

    @staticmethod
    def name() -> str:
        return "partial"

    def version(self) -> str:
        return self.VERSION

    async def setup(self, environment: BaseEnvironment) -> None:
        """Installs nothing, since this agent needs only git, which every sandbox has."""

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not self._patch:
            return
        patch = self.logs_dir / "partial.patch"
        patch.write_bytes(self._patch)
        await environment.upload_file(patch, "/solution/partial.patch")
        result = await environment.exec("git apply --whitespace=nowarn /solution/partial.patch")
        # Status 1 means that a kept hunk needs a dropped one, which is only a wrong solution.
        if result.return_code not in (0, 1):
            raise BaselineFailedError(result.stderr)


class PartialBaseline:
    """Runs `PartialAgent` as the baseline `partial`."""

    version = PartialAgent.VERSION

    def agent_config(self, task: TaskFolder, repeat: int) -> AgentConfig:
        kwargs = {"reference": str(task.reference), "repeat": repeat}
        return AgentConfig(import_path=PartialAgent.import_path(), kwargs=kwargs)


BASELINE_AGENTS: dict[str, Baseline] = {
    "oracle": HarborBaseline("oracle"),
    "partial": PartialBaseline(),
    "nop": HarborBaseline("nop"),
}
