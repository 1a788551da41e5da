"""Says whose fault a failed call is."""

import json
import re
from enum import StrEnum

from ownbench.tasks.llm.gateway.asking import value_at

MAX_SAID_CHARACTERS = 300


class Failure(StrEnum):
    KEY = "key refused"
    MODEL = "unknown model"
    ACCOUNT = "no credit"
    CONTEXT = "context full"
    PROMPT = "prompt refused"
    REQUEST = "request refused"
    TRANSIENT = "transient"
    UNREACHABLE = "unreachable"
    DROPPED = "dropped"
    STALLED = "stalled"
    ABANDONED = "abandoned"
    """The agent left, and the answer did not end soon after."""
    UNFINISHED = "unfinished"
    """ownbench was stopped while it waited."""

    @property
    def stops_the_config(self) -> bool:
        return self in (Failure.KEY, Failure.MODEL, Failure.ACCOUNT)

    @property
    def is_the_providers(self) -> bool:
        return self in (Failure.TRANSIENT, Failure.UNREACHABLE, Failure.DROPPED, Failure.STALLED)


# Providers send these as a plain 400, or inside a stream, so only their own words tell them apart.
_BY_WORDS = {
    Failure.ACCOUNT: r"insufficient_quota|credit balance|billing_(error|hard_limit)|specified API usage limits",
    Failure.CONTEXT: r"context[ _](length|window|size|limit)|prompt is too long",
    Failure.PROMPT: r"content[ _](policy|filter)|moderation|invalid_prompt|usage polic",
    Failure.MODEL: r"model_not_found|not a valid model|invalid model",
}
_BY_STATUS = {
    401: Failure.KEY,
    402: Failure.ACCOUNT,
    403: Failure.KEY,
    404: Failure.MODEL,
    408: Failure.TRANSIENT,
    409: Failure.TRANSIENT,
    413: Failure.CONTEXT,
    429: Failure.TRANSIENT,
}


def failure_of(status: int, body: str, *, has_worked: bool = False) -> Failure:
    """For an error's status and body, or for an error that came inside an answer of status 200."""
    # The words of an outage can be anything, but some local servers report a full context as their own error.
    possible = [Failure.ACCOUNT] if status == 429 else [Failure.CONTEXT] if status >= 500 else list(_BY_WORDS)
    for failure in possible:
        if re.search(_BY_WORDS[failure], body, re.IGNORECASE):
            return failure
    if has_worked and status in (403, 404):
        return Failure.TRANSIENT  # a firewall, or a path that this server lacks
    return _BY_STATUS.get(status, Failure.REQUEST if 300 <= status < 500 else Failure.TRANSIENT)


def gist(body: str) -> str:
    try:
        said = value_at(json.loads(body), "error", "message") or body
    except (ValueError, RecursionError):
        said = body
    return " ".join(str(said).split())[:MAX_SAID_CHARACTERS]
