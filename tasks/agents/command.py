"""Any program as the agent: a shell command, run in the repository's root."""

import json
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.agents.installed.base import NonZeroAgentExitCodeError
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

from ownbench.schemas.settings.agents import COMMAND

FOLDER = "/opt/agent"
INSTRUCTION = "/opt/ownbench/command/instruction.md"
CANNOT_START = (126, 127)
MAX_LOG_BYTES = 1_000_000
# To files, since a process that it leaves running would hold a pipe open. The error stream names a file that it wrote.
_RUN = f"""
export PATH="{FOLDER}:{FOLDER}/bin:$PATH"
started=$(mktemp)
bash /opt/ownbench/command/command.sh >/logs/agent/output.txt 2>&1 19>/logs/agent/trace.txt </dev/null
status=$?
tail -c 300 /logs/agent/output.txt
if [ $status = 126 ] || [ $status = 127 ]; then
  find . -name .git -prune -o -type f -user $UID -newer "$started" ! -name '*.pyc' -print -quit >&2 2>/dev/null
fi
exit $status
"""


class CommandNotFoundError(Exception):
    """A program was missing and no file was written. `gather` looks for other signs that the command did work."""


class CommandAgent(BaseAgent):
    def __init__(self, *args: Any, command: str, folder: str | None, variables: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._command, self._folder, self._variables = command, folder, variables
        self._instruction = ""

    @staticmethod
    def name() -> str:
        return COMMAND

    def version(self) -> None:
        """Its config has one."""

    async def setup(self, environment: BaseEnvironment) -> None:
        if self._folder:
            await environment.upload_dir(self._folder, FOLDER)

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        self._instruction = instruction
        given = self.logs_dir / "command"
        given.mkdir()
        (given / "instruction.md").write_text(instruction, encoding="utf-8")
        (given / "command.sh").write_text(f"BASH_XTRACEFD=19; set -x\n{self._command}\n", encoding="utf-8")
        await environment.upload_dir(given, str(Path(INSTRUCTION).parent))
        done = await environment.exec(_RUN, env=self._variables | {"OWNBENCH_INSTRUCTION_FILE": INSTRUCTION})
        if done.return_code:
            wrote_a_file = any(line.startswith("./") for line in f"{done.stderr}".splitlines())
            never_ran = done.return_code in CANNOT_START and not wrote_a_file
            kind = CommandNotFoundError if never_ran else NonZeroAgentExitCodeError
            raise kind(f"the command ended with status {done.return_code}: {done.stdout}")

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Unless the program wrote a transcript, it is what the shell ran and what came out."""
        if (path := self.logs_dir / "trajectory.json").exists():
            return
        trace, output = (_start_of(self.logs_dir / name) for name in ("trace.txt", "output.txt"))
        work = {
            "tool_calls": [{"tool_call_id": "1", "function_name": "bash", "arguments": {"command": trace}}],
            "observation": {"results": [{"source_call_id": "1", "content": output}]},
        }
        steps = [
            {"step_id": 1, "source": "user", "message": self._instruction},
            {"step_id": 2, "source": "agent", "message": "", **work},
        ]
        trajectory = {"schema_version": "ATIF-v1.7", "agent": {"name": COMMAND, "version": "unknown"}, "steps": steps}
        path.write_text(json.dumps(trajectory, indent=2), encoding="utf-8")


def _start_of(log: Path) -> str:
    if not log.is_file():
        return ""
    with log.open("rb") as file:
        return file.read(MAX_LOG_BYTES).decode(errors="replace")
