"""Reads the transcript that Harbor writes for any agent (ATIF), without importing Harbor."""

import json
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ownbench.tasks.runtime.text import without_surrogates

# The tool arguments that say what is run or opened. Others, such as the text of a file to write, are ignored.
_COMMANDS = ("command", "cmd", "keystrokes", "input", "chars")
_LABELS = {
    **dict.fromkeys(("file_path", "filePath", "absolute_path", "dir_path", "path", "workdir"), "path:"),
    "code": "code:",
    "url": "url:",
}


class _Part(BaseModel):
    text: str | None = None


class ToolCall(BaseModel):
    """Holds one call that the agent made to a tool."""

    function_name: str
    arguments: dict[str, Any] = {}


class _Result(BaseModel):
    content: str | list[_Part] | None = None


class _Observation(BaseModel):
    results: list[_Result] = []


class Step(BaseModel):
    """Holds one turn of a transcript: a message, its tool calls and their results."""

    source: str
    message: str | list[_Part] | None = None
    tool_calls: list[ToolCall] | None = None
    observation: _Observation | None = None

    @property
    def text(self) -> str:
        return _text(self.message)

    @property
    def results(self) -> list[str]:
        return [_text(result.content) for result in self.observation.results] if self.observation else []


class _Trajectory(BaseModel):
    steps: list[Step] = []
    subagent_trajectories: list["_Trajectory"] | None = None

    def all_steps(self) -> list[Step]:
        return [*self.steps, *(step for child in self.subagent_trajectories or () for step in child.all_steps())]


def read_steps(trial_folder: Path) -> list[Step]:
    """Returns the steps of an attempt's transcript, including subagents', or none if it is missing or unreadable."""
    try:
        return _Trajectory.model_validate_json((trial_folder / "agent" / "trajectory.json").read_bytes()).all_steps()
    except (OSError, ValidationError):
        return []


def actions_in(tool_arguments: Iterable[Any]) -> Iterator[str]:
    """Yields the commands in tool calls' arguments. Other arguments are quoted and labelled, as in `path: a.py`."""
    for arguments in tool_arguments:
        if isinstance(arguments, str):
            arguments = _parsed(arguments)
        for action in _actions(arguments) if isinstance(arguments, dict) else ():
            yield without_surrogates(action)


def _actions(arguments: dict[str, Any]) -> Iterator[str]:
    for name, value in arguments.items():
        words = list(map(str, value)) if isinstance(value, list) else [str(value)]
        if name in _COMMANDS and value:
            yield shlex.join(words) if len(words) > 1 else words[0]
        elif name in _LABELS and value:
            yield f"{_LABELS[name]} {shlex.join(words)}"
        # Tools that search text and tools that find files both take a `pattern`. Only the second kind names paths.
        elif name == "pattern" and ("**" in str(value) or len(arguments) == 1):
            yield f"glob: {shlex.join(words)}"


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return {"input": arguments}


def _text(content: str | list[_Part] | None) -> str:
    return "\n".join(part.text or "[image]" for part in content) if isinstance(content, list) else content or ""
