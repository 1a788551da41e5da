"""Defines the messages between ownbench and a model, in a form that is the same for every model provider."""

from dataclasses import dataclass
from typing import Any

from ownbench.tasks.llm.prices import Tokens

type Message = dict[str, Any]

MAX_OUTPUT_TOKENS = 16_000


@dataclass(frozen=True)
class ToolCall:
    """Holds a model's request to use one tool. The arguments are JSON text."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Reply:
    """Holds a model's reply to one request."""

    message: Message
    """The reply in the form in which it must be sent back in the next turn."""
    tool_calls: tuple[ToolCall, ...]
    model: str | None
    tokens: Tokens | None
    is_refusal: bool
