"""Prices from the table bundled with genai-prices, looked up once for each model."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from everyrun.models.endpoint import Endpoint, is_loopback
from everyrun.models.providers import PROVIDERS
from everyrun.records import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@dataclass(frozen=True, slots=True)
class Price:
    model: "ModelInfo"

    def of(self, usage: Usage, hour_writes: int = 0, tier: str | None = None) -> float | None:
        """US dollars. `hour_writes` are the cache writes that are kept for an hour.

        The library's own sum would add 0.2 ms to each request. A test holds this one to it.
        """
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        prices = self.model.get_prices(datetime.now(UTC), {"service_tier": tier} if tier else None)
        prompt = usage.input_tokens / max(usage.calls, 1)
        listed = vars(prices)

        def rate(name: str, otherwise: float = 0.0) -> float:
            return otherwise if listed.get(name) is None else _at_size(listed[name], prompt)

        read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        thought = usage.reasoning_tokens or 0
        input_rate, output_rate = rate("input_mtok"), rate("output_mtok")
        write_rate = rate("cache_write_mtok", input_rate)
        millionths = (
            max(usage.input_tokens - read - written, 0) * input_rate
            + read * rate("cache_read_mtok", input_rate)
            + (written - hour_writes) * write_rate
            + hour_writes * rate("cache_write_1h_mtok", write_rate)
            + (usage.output_tokens - thought) * output_rate
            + thought * rate("output_reasoning_mtok", output_rate)
        )
        return millionths / 1e6 + usage.calls * rate("requests_kcount") / 1e3


def _at_size(price: Any, prompt_tokens: float) -> float:
    for tier in reversed(getattr(price, "tiers", ())):
        if prompt_tokens > tier.start:
            return float(tier.price)
    return float(getattr(price, "base", price))


def price_at(endpoint: Endpoint, answered_by: object = None) -> Price | None:
    """The price of the model that a reply names, or else of the one that was asked for."""
    seller = PROVIDERS[endpoint.provider].seller
    if not seller and is_loopback(endpoint.base_url):
        return None
    url = None if seller else endpoint.base_url
    price = find_price(answered_by, seller, url) if isinstance(answered_by, str) else None
    return price or find_price(endpoint.model, seller, url)


@cache
def find_price(name: str, seller: str | None = None, url: str | None = None) -> Price | None:
    """The price from that seller, or from whoever serves that URL, or else from the maker."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return Price(get_snapshot().find_provider_model(name, None, seller, url)[1])
    except LookupError:
        return None
