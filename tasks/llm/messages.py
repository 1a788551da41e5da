"""What passes between ownbench and a model, apart from any provider's way of writing it."""

from dataclasses import dataclass
from typing import Any

from ownbench.tasks.llm.prices import Tokens

type Message = dict[str, Any]

MAX_OUTPUT_TOKENS = 16_000


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Reply:
    message: Message
    """As it must be sent back in the next turn."""
    tool_calls: tuple[ToolCall, ...]
    model: str | None
    tokens: Tokens | None
    is_refusal: bool
