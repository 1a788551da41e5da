"""Sends one request through litellm, which takes seconds to import: only a call imports this module."""

import logging
import os
import re
from collections.abc import Sequence
from typing import Any

import httpx

from ownbench.schemas.settings import ModelSettings
from ownbench.tasks.llm.exchange import MAX_OUTPUT_TOKENS, Fault, Message, ProviderError, Reply, ToolCall
from ownbench.tasks.llm.prices import Tokens

# Otherwise litellm fetches a table of models, and takes keys from any .env file that it finds.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm
from litellm import exceptions

# It writes to standard output, which is for data.
litellm.suppress_debug_info = True
logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)

REQUEST_SECONDS = 600
MAX_SAID_CHARACTERS = 300
MIN_SECRET_CHARACTERS = 8
_FAULT_OF_STATUS = {
    401: Fault.KEY,
    403: Fault.KEY,
    404: Fault.MODEL,
    408: Fault.TRANSIENT,
    409: Fault.TRANSIENT,
    413: Fault.PROMPT,
    429: Fault.TRANSIENT,
}


async def send(settings: ModelSettings, messages: Sequence[Message], tools: Sequence[Message]) -> Reply:
    # Anthropic caches only what it is asked to, and each turn repeats all the earlier ones.
    caching = {"cache_control_injection_points": [{"location": "message", "index": -1}]}
    known = litellm.model_cost.get(settings.model) or litellm.model_cost.get(settings.model.partition("/")[2], {})
    try:
        response = await litellm.acompletion(
            model=settings.model,
            messages=list(messages),
            tools=list(tools),
            max_tokens=min(MAX_OUTPUT_TOKENS, known.get("max_output_tokens") or MAX_OUTPUT_TOKENS),
            api_base=settings.endpoint,
            api_key=os.environ[settings.key_variable].strip() if settings.key_variable else None,
            timeout=REQUEST_SECONDS,
            # Each attempt must be recorded and budgeted, so the caller makes them.
            max_retries=0,
            **caching if settings.model.startswith("anthropic/") else {},
        )
        return _reply(response)
    except Exception as error:
        failure = _failure(error, settings)
    # Raised out here, since litellm's error holds the request, and the request the key.
    raise failure


def _reply(response: Any) -> Reply:
    message, usage = response.choices[0].message, getattr(response, "usage", None)
    tokens = None
    # Where a provider reports no usage, litellm gives zeros.
    if usage and usage.prompt_tokens:
        tokens = Tokens(
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens or 0,
            cached_tokens=getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0,
            cache_write_tokens=getattr(usage, "cache_creation_input_tokens", None) or 0,
        )
    calls = (ToolCall(call.id, call.function.name, call.function.arguments) for call in message.tool_calls or ())
    return Reply(message.model_dump(exclude_none=True), tuple(calls), response.model, tokens)


def _failure(error: Exception, settings: ModelSettings) -> ProviderError:
    said = " ".join(_without_secrets(str(error), settings).split())[:MAX_SAID_CHARACTERS]
    # litellm gives a status, often 500, even to a failure that no server reported.
    status: int | None = getattr(error, "status_code", None)
    headers = getattr(error, "litellm_response_headers", None) or {}
    if _has_cause(error, httpx.ConnectError, httpx.ConnectTimeout):
        return ProviderError(Fault.TRANSIENT, None, said)
    if status is None or _has_cause(error, httpx.TransportError, exceptions.Timeout, exceptions.APIConnectionError):
        return ProviderError(Fault.TRANSIENT, None, said, may_be_billed=True)
    if not (headers or settings.key_variable) and litellm.validate_environment(settings.model)["missing_keys"]:
        return ProviderError(Fault.KEY, None, said)
    if isinstance(error, exceptions.ContextWindowExceededError | exceptions.ContentPolicyViolationError):
        return ProviderError(Fault.PROMPT, status, said)
    fault = Fault.TRANSIENT if status >= 500 else _FAULT_OF_STATUS.get(status, Fault.REQUEST)
    wait = str(headers.get("retry-after", ""))
    return ProviderError(fault, status, said, retry_seconds=int(wait) if wait.isdecimal() else 0)


def _has_cause(error: BaseException | None, *kinds: type[Exception]) -> bool:
    seen = []
    while error and error not in seen:
        seen.append(error)
        error = error.__cause__ or error.__context__
    return any(isinstance(cause, kinds) for cause in seen)


def _without_secrets(text: str, settings: ModelSettings) -> str:
    for name, value in os.environ.items():
        is_secret = re.search("KEY|TOKEN|SECRET|PASSWORD", name) and len(value.strip()) >= MIN_SECRET_CHARACTERS
        if is_secret or name == settings.key_variable:
            text = text.replace(value.strip(), f"${name}")
    return text
