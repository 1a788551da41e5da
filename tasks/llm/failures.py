"""Classes a provider's error, for the gateway and the author alike: by its code, then its wording, then its status."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ownbench.tasks.llm.gateway.request import value_at

MAX_SAID_CHARACTERS = 300


class Failure(StrEnum):
    KEY = "key refused"
    MODEL = "unknown model"
    ACCOUNT = "no credit"
    """The balance is empty, or a spend limit at the provider is reached."""
    CONTEXT = "context full"
    OUTPUT = "output limit"
    PROMPT = "prompt refused"
    """The model, or a safety system in front of it, refused the work."""
    REQUEST = "request refused"
    """The provider turned the request down, for no reason that is known here."""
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
    def is_an_answer(self) -> bool:
        """Whether the model took the call, and itself gave nothing of use."""
        return self in (Failure.PROMPT, Failure.OUTPUT)

    @property
    def may_pass(self) -> bool:
        return self in (Failure.TRANSIENT, Failure.UNREACHABLE, Failure.DROPPED, Failure.STALLED)

    @property
    def is_the_providers(self) -> bool:
        """An error that is not recognised is among these, so that it is never counted against the agent."""
        return self.may_pass or self is Failure.REQUEST


@dataclass
class ProviderError(Exception):
    failure: Failure
    status: int | None
    said: str
    """Holds no key."""
    retry_seconds: float = 0
    may_be_billed: bool = False
    """A request that was turned down is not billed, but one whose answer was lost may be."""


REFUSED_ENDINGS = ("refusal", "content_filter")
"""Why an answer of status 200 ends, where it is a refusal."""

_BY_CODE = {
    Failure.ACCOUNT: (
        "billing_error", "billing_hard_limit_reached", "billing_not_active", "budget_exceeded",
        "credit_balance_exhausted", "enforced_spend_limit_reached", "insufficient_quota",
        "organization_spend_limit_exceeded", "organization_usage_limit_exceeded", "project_spend_limit_exceeded",
        "usage_limit_exceeded", "usage_not_included",
    ),
    Failure.PROMPT: (
        "bio_policy", "content_filter", "content_policy_violation", "cyber_policy", "image_content_policy_violation",
        "invalid_prompt", "misalignment_policy_violation",
    ),
    Failure.CONTEXT: ("context_length_exceeded", "exceed_context_size_error", "request_too_large"),
    Failure.OUTPUT: ("max_output_tokens",),
    Failure.KEY: ("authentication_error", "invalid_api_key"),
    Failure.MODEL: ("model_not_found",),
    Failure.TRANSIENT: ("overloaded_error", "rate_limit_exceeded", "server_is_overloaded", "slow_down"),
}  # fmt: skip
# Inside a stream, these say what the status would have been.
_STATUS_OF_CODE = {"rate_limit_error": 429, "api_error": 500, "server_error": 500, "timeout_error": 504}
# For errors whose code says no more than their status.
_BY_WORDS = {
    Failure.ACCOUNT: r"credit balance|reached your (specified )?(workspace )?API usage limits|key limit exceeded",
    Failure.CONTEXT: r"(exceed|maximum|too long|too large).{0,60}context[ _](length|window|size|limit)"
    r"|prompt is too long|context[ _](length|window|size|limit).{0,60}(exceed|too small|is only|is full)",
    Failure.OUTPUT: r"output limit was reached",
    Failure.PROMPT: r"(block|flag|violat|filtered|trigger).{0,60}content[ _](policy|filter|management)"
    r"|content[ _](policy|filter).{0,30}(block|flag|violat)|violat\w+ (\w+ )?usage polic|(input|prompt) was flagged",
    Failure.MODEL: r"not a valid model|invalid model",
}
_BY_STATUS = {
    401: Failure.KEY,
    402: Failure.ACCOUNT,
    403: Failure.KEY,
    404: Failure.MODEL,
    408: Failure.TRANSIENT,
    409: Failure.TRANSIENT,
    429: Failure.TRANSIENT,
}


def failure_of(status: int, body: str, *, has_worked: bool = False) -> Failure:
    """For an error's status and body, or for an error that came inside an answer of status 200."""
    error = _error_in(body)
    codes = [value_at(error, *place) for place in (("details", "error_code"), ("code",), ("type",))]
    if known := next((failure for code in codes for failure, names in _BY_CODE.items() if code in names), None):
        return known
    if status < 300:
        implied = (code if type(code) is int else _STATUS_OF_CODE.get(str(code), 0) for code in codes)
        status = next((code for code in implied if 400 <= code < 600), status)
    # The words of an outage can be anything, but some local servers report a full context as their own error.
    possible = [Failure.ACCOUNT] if status == 429 else [Failure.CONTEXT] if status >= 500 else list(_BY_WORDS)
    for failure in possible:
        if re.search(_BY_WORDS[failure], body, re.IGNORECASE):
            return failure
    if has_worked and status in (403, 404):
        return Failure.TRANSIENT  # a firewall, or a path that this server lacks
    return _BY_STATUS.get(status, Failure.REQUEST if 300 <= status < 500 else Failure.TRANSIENT)


def gist(body: str) -> str:
    """The error's message, on one short line."""
    return " ".join(str(value_at(_error_in(body), "message") or body).split())[:MAX_SAID_CHARACTERS]


def _error_in(body: str) -> Any:
    try:
        whole = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value_at(whole, "error") or whole
