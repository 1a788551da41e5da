"""One tiny call through the gateway, which shows a wrong key or model before a run spends anything."""

import contextlib

import httpx

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.tasks.llm.failures import Failure
from ownbench.tasks.llm.gateway.grant import CallFailure, TrialGrant
from ownbench.tasks.llm.gateway.server import Gateway
from ownbench.tasks.llm.gateway.upstream import Api, Upstream

CHECK_SECONDS = 120
_GREETING = [{"role": "user", "content": "Say OK."}]
_TOKENS = 16  # the least that OpenAI takes


async def check_model(gateway: Gateway, grant: TrialGrant, api: Api, model: str) -> None:
    """The ticket then says how it went."""
    body = {
        Api.MESSAGES: {"messages": _GREETING, "max_tokens": _TOKENS},
        Api.CHAT: {"messages": _GREETING, _limit_in_chat(grant.upstream): _TOKENS},
        Api.RESPONSES: {"input": _GREETING, "max_output_tokens": _TOKENS, "store": False},
    }[api]
    headers = {"x-api-key": grant.token} | ({"anthropic-version": "2023-06-01"} if api is Api.MESSAGES else {})
    gateway.admit(grant)
    try:
        async with httpx.AsyncClient(trust_env=False, timeout=CHECK_SECONDS) as client:
            with contextlib.suppress(httpx.TransportError):
                await client.post(f"{gateway.url}/v1/{api}", json={"model": model, **body}, headers=headers)
    finally:
        await gateway.expire(grant)


def _limit_in_chat(upstream: Upstream) -> str:
    # OpenAI's reasoning models refuse the older name, and some compatible servers ignore the newer.
    return "max_completion_tokens" if upstream.provider == "openai" else "max_tokens"


def explained(call_failure: CallFailure, upstream: Upstream, config: str, model: str) -> OwnbenchError:
    table = "its [[config]] in ownbench.toml"
    match call_failure.failure:
        case Failure.KEY:
            return OwnbenchError(
                f"{config} is stopped: the key for {model} was refused by {upstream.endpoint} ({call_failure}).",
                f"put an API key that may use that model in {upstream.key_variable}",
            )
        case Failure.MODEL:
            return UsageError(
                f"{config} is stopped: {upstream.endpoint} has no model {model}, or not in the harness's format "
                f"({call_failure}).",
                f"correct `model` or `endpoint` in {table}",
            )
        case Failure.ACCOUNT:
            return OwnbenchError(
                f"{config} is stopped: the account for {model} has no credit or is at a spend limit ({call_failure.said}).",
                "add credit or raise the limit with the provider",
            )
        case Failure.UNREACHABLE:
            return OwnbenchError(
                f"{config} is stopped: {upstream.endpoint} cannot be reached ({call_failure.said}).",
                f"check the network and your proxy, and `endpoint` in {table}",
            )
    return OwnbenchError(
        f"{config} is stopped: {model} cannot be used ({call_failure}).",
        f"check your account with the provider, and `model` and `effort` in {table}",
    )
