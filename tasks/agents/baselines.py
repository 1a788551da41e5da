"""The programs that can act as the agent. A new harness is a class here and an entry in `HARNESSES`."""

from dataclasses import dataclass
from typing import Protocol

from harbor.models.trial.config import AgentConfig

from ownbench.tasks.agents.partial import PartialAgent
from ownbench.tasks.task_folder import TaskFolder


class Baseline(Protocol):
    @property
    def version(self) -> str:
        """A part of each config's identity, so it changes whenever the behaviour does."""

    def agent_config(self, task: TaskFolder, repeat: int) -> AgentConfig: ...


@dataclass(frozen=True)
class HarborBaseline:
    name: str
    version: str = "1.0.0"

    def agent_config(self, task: TaskFolder, repeat: int) -> AgentConfig:
        return AgentConfig(name=self.name)


class Partial:
    version = PartialAgent.VERSION

    def agent_config(self, task: TaskFolder, repeat: int) -> AgentConfig:
        kwargs = {"reference": str(task.reference), "repeat": repeat}
        return AgentConfig(import_path=PartialAgent.import_path(), kwargs=kwargs)


BASELINE_AGENTS: dict[str, Baseline] = {
    "oracle": HarborBaseline("oracle"),
    "partial": Partial(),
    "nop": HarborBaseline("nop"),
}
