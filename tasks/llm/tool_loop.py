"""Lets a model work with tools, for a bounded number of turns."""

import re
from collections.abc import Awaitable, Callable, Sequence

from pydantic import ValidationError

from ownbench.schemas.records import Frozen
from ownbench.tasks.llm.messages import Message, ToolCall
from ownbench.tasks.llm.model import Model
from ownbench.tasks.runtime.text import without_surrogates

MAX_CALLS_IN_A_TURN = 10
MAX_RESULT_CHARACTERS = 20_000


class Tool(Frozen):
    """Is the base of the tools that a model can call.

    A subclass's fields are the tool's arguments, and its docstring is the description that the model sees.
    """

    @classmethod
    def tool_name(cls) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def declaration(cls) -> Message:
        schema = cls.model_json_schema()
        function = {"name": cls.tool_name(), "description": schema.pop("description"), "parameters": schema}
        return {"type": "function", "function": function}


class ToolRefusedError(Exception):
    """Signals that a tool call cannot be carried out. The model is told why, and the conversation continues."""


type Act = Callable[[Tool], Awaitable[str | None]]
"""Carries out a tool call and returns its result, or returns None to end the conversation."""


async def run_tool_loop(
    model: Model, task_id: str, *, rules: str, brief: str, tools: Sequence[type[Tool]], act: Act, turns: int
) -> bool:
    """Runs a new conversation in which the model calls tools. Returns whether it ended before the turns ran out."""
    messages: list[Message] = [{"role": "system", "content": rules}, {"role": "user", "content": brief}]
    for left in reversed(range(turns)):
        reply = await model.ask(task_id, messages, [tool.declaration() for tool in tools])
        if not reply.tool_calls:
            messages.append({"role": "assistant", "content": reply.message.get("content") or "..."})
            messages.append({"role": "user", "content": "Only a call of a tool has any effect."})
        else:
            messages.append(reply.message)
        for number, call in enumerate(reply.tool_calls):
            result = await _result(call, tools, act) if number < MAX_CALLS_IN_A_TURN else "Too many calls in one turn."
            if result is None:
                return True
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": excerpt(result, MAX_RESULT_CHARACTERS)}
            )
        messages[-1]["content"] += f"\n\n[Turns left: {left}]"
    return False


def excerpt(text: str, limit: int) -> str:
    """Shortens a long text to its start and its end, and replaces characters that cannot be sent as UTF-8."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-limit // 2 :]}"
    return without_surrogates(text)


async def _result(call: ToolCall, tools: Sequence[type[Tool]], act: Act) -> str | None:
    by_name = {tool.tool_name(): tool for tool in tools}
    if call.name not in by_name:
        return f"Refused: the tools here are {', '.join(by_name)}."
    try:
        request = by_name[call.name].model_validate_json(call.arguments or "{}")
    except ValidationError as error:
        return f"Refused: {problems_in(error)}"
    try:
        return await act(request)
    except ToolRefusedError as error:
        return f"Refused: {error}"


def problems_in(error: ValidationError) -> str:
    """Lists a validation error's problems on one line, each with its field."""
    return "; ".join(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
