"""Where a model's calls go, and with which key."""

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
MIN_KEY_CHARACTERS = 8


class Api(StrEnum):
    """The formats that the gateway speaks, by their path after `/v1/`."""

    MESSAGES = "messages"
    CHAT = "chat/completions"
    RESPONSES = "responses"


@dataclass(frozen=True)
class Upstream:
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
        # Anthropic's base URLs leave out the version, and OpenAI's hold it, under whatever name.
        base = self.endpoint.rstrip("/")
        is_bare = path.startswith(Api.MESSAGES) or not urlsplit(base).path
        return f"{base.removesuffix('/v1')}/v1/{path}" if is_bare else f"{base}/{path}"

    def credentials(self, api: Api) -> dict[str, str]:
        if not self.key:
            return {}
        if api is Api.MESSAGES and self.provider == "anthropic":
            return {"x-api-key": self.key}
        return {"authorization": f"Bearer {self.key}"} | ({"x-api-key": self.key} if api is Api.MESSAGES else {})

    def redact(self, text: str) -> str:
        # A short one is a local server's placeholder, and would match ordinary words.
        return text.replace(self.key, f"${self.key_variable}") if len(self.key) >= MIN_KEY_CHARACTERS else text


def upstream_for(settings: ModelSettings) -> Upstream:
    """Its key may be empty; `require_key` says whether that will do."""
    provider = settings.provider
    prefix = provider.upper().replace("-", "_")
    endpoint = settings.endpoint or _endpoint_in(f"{prefix}_BASE_URL") or ENDPOINTS.get(provider)
    if endpoint is None:
        raise UsageError(
            f"ownbench does not know where the provider of {settings.model} is.",
            f'add endpoint = "https://..." to its [[config]], or start the model with one of {", ".join(ENDPOINTS)}',
        )
    variable = settings.key_variable or f"{prefix}_API_KEY"
    return Upstream(provider, endpoint, variable, os.environ.get(variable, "").strip())


def require_key(upstream: Upstream, settings: ModelSettings) -> None:
    needs_one = settings.key_variable or upstream.endpoint in ENDPOINTS.values()
    if (needs_one and not upstream.key) or not (upstream.key.isascii() and upstream.key.isprintable()):
        raise UsageError(
            f"{upstream.key_variable}, which is to hold the key for {settings.model}, is unset, empty or not one "
            "line of ASCII.",
            f"export an API key as {upstream.key_variable}; a subscription's login will not do",
        )


def _endpoint_in(variable: str) -> str | None:
    try:
        return TypeAdapter(Endpoint).validate_python(url) if (url := os.environ.get(variable)) else None
    except ValidationError:
        raise UsageError(
            f"{variable} is not an http or https URL with no credentials and no query.", "correct it, or unset it"
        ) from None
