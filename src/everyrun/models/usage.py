"""Token counts, under the names that providers and agent frameworks give them."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from everyrun.models.prices import Price, find_price
from everyrun.models.providers import PROVIDERS
from everyrun.models.shapes import field
from everyrun.records import Usage

Paths = list[list[str]]


def _paths(*names: str) -> Paths:
    return [name.split(".") for name in names]


_INPUT = _paths("prompt_tokens", "input_tokens", "request_tokens")
_OUTPUT = _paths("completion_tokens", "output_tokens", "response_tokens")
_TOTAL = _paths("total_tokens")
_CACHED = _paths(
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.cache_read",
    "cache_read_input_tokens",
    "cache_read_tokens",
    "prompt_cache_hit_tokens",
    "cached_tokens",
)
_WRITTEN = _paths(
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
    "input_token_details.cache_creation",
    "cache_creation_input_tokens",
    "cache_write_tokens",
)
_WRITTEN_FOR_AN_HOUR = _paths("cache_creation.ephemeral_1h_input_tokens")
_REASONING = _paths(
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_tokens_details.thinking_tokens",
    "output_token_details.reasoning",
    "output_reasoning_tokens",
    "details.reasoning_tokens",
    "reasoning_tokens",
)
_CALLS = _paths("requests", "calls", "successful_requests")
_COST = _paths("cost", "total_cost")
_UPSTREAM_COST = _paths("cost_details.upstream_inference_cost")
_DECIMAL = re.compile(r"\d+(\.\d+)?(E-\d+)?", re.ASCII)


def read_usage(usage: Any, model: str | None = None) -> Usage:
    """What a dict or object reports, or the sum of a list of those, or of a dict of them by model.

    Without a `cost` of its own, it is priced by `model`.
    """
    if isinstance(usage, list | tuple):
        return sum((read_usage(each, model) for each in usage), Usage())
    if _is_by_model(usage):
        return sum((read_usage(each, model or name) for name, each in usage.items()), Usage())
    known = _number(usage, _COST) is not None
    read = priced_usage(usage, _price_by_name(model) if model and not known else None)
    # Frameworks count a reply that came without usage as no tokens at all.
    unmeasured = field(usage, "unmeasured_requests") or (read.tokens == 0 and not known)
    return read + Usage.unknown() if unmeasured and read.calls else read


def _is_by_model(usage: Any) -> bool:
    parts = usage.values() if isinstance(usage, Mapping) else ()
    return bool(parts) and all(_count(part, _INPUT) is not None for part in parts)


def priced_usage(reported: Any, price: Price | None, tier: str | None = None) -> Usage:
    inputs, outputs = _count(reported, _INPUT), _count(reported, _OUTPUT)
    if inputs is not None and field(reported, "prompt_tokens") is None:
        # Anthropic alone leaves the cache out of its input count.
        for name in ("cache_read_input_tokens", "cache_creation_input_tokens"):
            inputs += _count(reported, [[name]]) or 0
    if inputs is not None and outputs is not None:
        # Gemini bills thinking as output, and counts it in the total alone.
        outputs = max(outputs, (_count(reported, _TOTAL) or 0) - inputs)
    calls = _count(reported, _CALLS)
    usage = Usage(
        calls=1 if calls is None else calls,
        input_tokens=inputs,
        output_tokens=outputs,
        cached_tokens=_count(reported, _CACHED),
        cache_write_tokens=_count(reported, _WRITTEN),
        reasoning_tokens=_count(reported, _REASONING),
        cost=_number(reported, _COST),
    )
    # With the user's own key, OpenRouter's `cost` is only its fee.
    fee = 0.0
    if field(reported, "is_byok"):
        fee, cost = usage.cost or 0.0, _number(reported, _UPSTREAM_COST) or None
    elif (cost := usage.cost) is not None:
        return usage
    if cost is None and price is not None:
        cost = price.of(usage, _count(reported, _WRITTEN_FOR_AN_HOUR) or 0, tier)
    return replace(usage, cost=None if cost is None else fee + cost, cost_at_least=fee)


def _number(source: Any, paths: Paths) -> float | None:
    for path in paths:
        if type(source) is dict and path[0] not in source:  # The usual case, so kept cheap.
            continue
        value = field(source, *path)
        if type(value) is str and _DECIMAL.fullmatch(value):  # A Decimal that came as JSON.
            value = float(value)
        if type(value) in (int, float, Decimal) and math.isfinite(value) and value >= 0:
            return float(value)
    return None


def _count(source: Any, paths: Paths) -> int | None:
    number = _number(source, paths)
    return None if number is None else int(number)


def _price_by_name(model: str) -> Price | None:
    """For "gpt-4o", "openai/gpt-4o" or "openai:gpt-4o"."""
    name = re.split("@https?://", model)[0]
    prefix, *rest = re.split("[/:]", name, maxsplit=1)
    if not rest:
        return find_price(name)
    if prefix in PROVIDERS:
        seller = PROVIDERS[prefix].seller
        return find_price(rest[0], seller) if seller else None
    return find_price(rest[0], prefix) or find_price(name)
