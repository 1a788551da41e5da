"""What tokens cost: by the prices in the settings, or else by those that genai-prices ships."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from importlib.metadata import version

from ownbench.schemas.settings.agents import ModelSettings

BYTES_PER_TOKEN = 4
LONG_ANSWER_TOKENS = 4_000


@dataclass(frozen=True)
class Tokens:
    input_tokens: int
    """Those read from the cache and written to it included."""
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Cost:
    usd: float
    prices_version: str


def cost_of(
    tokens: Tokens, settings: ModelSettings, answering_model: str | None = None, *, written_for_an_hour: int = 0
) -> Cost | None:
    """None if neither the model that answered nor the one asked for has a price."""
    # Its table takes a while to import, which a build with no budget and no call need not pay.
    from genai_prices import Usage, calc_price
    from genai_prices.types import ModelPrice

    usage = Usage(
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        cache_read_tokens=tokens.cached_tokens,
        cache_write_tokens=tokens.cache_write_tokens,
        cache_write_1h_tokens=written_for_an_hour or None,
    )
    if own := settings.prices_per_mtok:
        rates = {
            "input_mtok": own.input_usd,
            "output_mtok": own.output_usd,
            "cache_read_mtok": own.cached_input_usd,
            "cache_write_mtok": own.cache_write_usd,
        }
        price = ModelPrice(**{name: Decimal(str(usd)) for name, usd in rates.items() if usd is not None})
        return Cost(float(price.calc_price(usage)["total_price"]), "ownbench.toml")
    for model in filter(None, (answering_model, settings.api_name)):
        try:
            found = calc_price(usage, model, provider_id=settings.provider)
        except LookupError:
            continue
        return Cost(float(found.total_price), _prices_version())
    return None


@cache
def _prices_version() -> str:
    return f"genai-prices {version('genai-prices')}"


def likely_usd(request_bytes: int, max_output_tokens: int, settings: ModelSettings) -> float:
    """What a request costs if none of it is cached and its answer is long. 0 for a model with no price."""
    tokens = Tokens(request_bytes // BYTES_PER_TOKEN, min(max_output_tokens, LONG_ANSWER_TOKENS))
    return cost.usd if (cost := cost_of(tokens, settings)) else 0


def ceiling_usd(request_bytes: int, max_output_tokens: int, settings: ModelSettings) -> float | None:
    """The most that a request can cost: no token is shorter than a byte, and a write to the cache may cost extra."""
    cases = (Tokens(request_bytes, max_output_tokens, cache_write_tokens=written) for written in (0, request_bytes))
    return max((cost.usd for tokens in cases if (cost := cost_of(tokens, settings))), default=None)
