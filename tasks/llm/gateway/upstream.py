"""Lists the model providers, and finds the endpoint and the API key for a model.

To add a model provider that speaks one of the formats in `Api`, add its base URL to `ENDPOINTS`. Its key is then read
from `<PROVIDER>_API_KEY`. The author and the reviewer reach theirs through litellm instead.
"""

import os
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from pydantic import TypeAdapter, ValidationError

from ownbench.schemas.errors import UsageError
from ownbench.schemas.settings.agents import ModelSettings
from ownbench.schemas.settings.fields import Endpoint

ENDPOINTS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}


class Api(StrEnum):
    """Names the API formats that the gateway supports, by their path after `/v1/`."""

    MESSAGES = "messages"
    CHAT = "chat/completions"
    RESPONSES = "responses"


@dataclass(frozen=True)
class Upstream:
    """Holds the model provider's endpoint to which the gateway forwards calls, and the API key for it."""

    provider: str
    endpoint: str
    key_variable: str
    key: str = field(repr=False)

    @cached_property
    def proxy(self) -> str | None:
        place, proxies = urlsplit(self.endpoint), getproxies()
        proxy = None if proxy_bypass(place.netloc) else proxies.get(place.scheme) or proxies.get("all")
        return proxy if proxy is None or "://" in proxy else f"http://{proxy}"

    def url(self, path: str) -> str:
        # Anthropic's base URLs leave out the version, while OpenAI-style ones include it, under any name.
        base = self.endpoint.rstrip("/")
        is_bare = path.startswith(Api.MESSAGES) or not urlsplit(base).path
        return f"{base.removesuffix('/v1')}/v1/{path}" if is_bare else f"{base}/{path}"

    def credentials(self, api: Api) -> dict[str, str]:
        """Returns the headers that carry the API key."""
        if not self.key:
            return {}
        if api is Api.MESSAGES and self.provider == "anthropic":
            return {"x-api-key": self.key}
        return {"authorization": f"Bearer {self.key}"} | ({"x-api-key": self.key} if api is Api.MESSAGES else {})


def upstream_for(settings: ModelSettings) -> Upstream:
    """Finds a model's endpoint and API key. The key may be empty, which `require_key` checks."""
    provider = settings.provider
    prefix = provider.upper().replace("-", "_")
    endpoint = settings.endpoint or _endpoint_in(f"{prefix}_BASE_URL") or ENDPOINTS.get(provider)
    if endpoint is None:
        raise UsageError(
            f"ownbench does not know the endpoint of the model provider for {settings.model}.",
            f'add endpoint = "https://..." to its [[config]], or start the model with one of {", ".join(ENDPOINTS)}',
        )
    variable = settings.key_variable or f"{prefix}_API_KEY"
    return Upstream(provider, endpoint, variable, os.environ.get(variable, "").strip())


def require_key(upstream: Upstream, settings: ModelSettings) -> None:
    """Raises a usage error if the API key is malformed, or if it is missing and the endpoint needs one."""
    needs_one = settings.key_variable or upstream.endpoint in ENDPOINTS.values()
    if (needs_one and not upstream.key) or not (upstream.key.isascii() and upstream.key.isprintable()):
        raise UsageError(
            f"{upstream.key_variable}, which should hold the key for {settings.model}, is unset, empty or not one "
            "line of ASCII.",
            f"export an API key as {upstream.key_variable}; a subscription's login does not work",
        )


def _endpoint_in(variable: str) -> str | None:
    try:
        return TypeAdapter(Endpoint).validate_python(url) if (url := os.environ.get(variable)) else None
    except ValidationError:
        raise UsageError(
            f"{variable} must be an http or https URL with no credentials and no query.", "correct it, or unset it"
        ) from None
