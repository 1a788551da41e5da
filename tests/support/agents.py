"""Provides an agent that runs a shell script, to imitate what real agents do."""

from dataclasses import dataclass

from harbor.agents.base import BaseAgent
from harbor.models.trial.config import AgentConfig


class ScriptedAgent(BaseAgent):
    """Runs a shell script in the sandbox, as a Harbor agent."""

    def __init__(self, *args, script, **kwargs):
        super().__init__(*args, **kwargs)
        self.script = script

    @staticmethod
    def name():
        return "scripted"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        result = await environment.exec(f"set -e\n{self.script}")
        if result.return_code:
            raise RuntimeError(f"the script failed: {result.stdout} {result.stderr}")


@dataclass
class Scripted:
    """Stands in for an entry of `BASELINE_AGENTS`, and runs `ScriptedAgent`."""

    script: str
    version: str = "1"

    def agent_config(self, task, repeat):
        return AgentConfig(import_path=ScriptedAgent.import_path(), kwargs={"script": self.script})
