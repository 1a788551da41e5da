"""A baseline between `oracle` and `nop`: it applies a seeded random part of the reference."""

import random
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

from ownbench.tasks.repo.patches import select_hunks

KEEP_CHANCE = 0.7


class BaselineFailedError(Exception):
    """A baseline cannot be wrong, so its sandbox is at fault."""


def part_of(reference: bytes, repeat: int) -> bytes:
    chance = random.Random(b"%d\0" % repeat + reference)
    return select_hunks(reference, lambda: chance.random() < KEEP_CHANCE)


class PartialAgent(BaseAgent):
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
        """It needs only git, which every sandbox has."""

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not self._patch:
            return
        patch = self.logs_dir / "partial.patch"
        patch.write_bytes(self._patch)
        await environment.upload_file(patch, "/solution/partial.patch")
        result = await environment.exec("git apply --whitespace=nowarn /solution/partial.patch")
        # Status 1 is a part that needs another, such as a file where a removed folder was: a wrong solution.
        if result.return_code not in (0, 1):
            raise BaselineFailedError(result.stderr)
