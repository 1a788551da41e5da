"""What passes between ownbench and a model, apart from any provider's way of writing it."""

from dataclasses import dataclass
from enum import StrEnum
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


class Fault(StrEnum):
    KEY = "key refused"
    MODEL = "unknown model"
    REQUEST = "request refused"
    PROMPT = "prompt refused"
    TRANSIENT = "transient"


@dataclass
class ProviderError(Exception):
    fault: Fault
    status: int | None
    said: str
    """Holds no key."""
    retry_seconds: float = 0
    may_be_billed: bool = False
    """A request that was turned down is not billed, but one whose answer was lost may be."""
