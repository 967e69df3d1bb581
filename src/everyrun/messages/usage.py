"""Token counts and cost, under the names that providers, frameworks and tracing tools give them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import Any

from everyrun.messages.values import as_dict, as_number, pick
from everyrun.records import Usage

_INPUT = (
    *("prompt_tokens", "input_tokens", "request_tokens", "inputTokens", "promptTokens"),
    *("promptTokenCount", "prompt_token_count"),
)
_OUTPUT = (
    *("completion_tokens", "output_tokens", "response_tokens", "outputTokens", "completionTokens"),
    *("candidatesTokenCount", "candidates_token_count"),
)
_TOTAL = ("total_tokens", "totalTokenCount", "total_token_count")
_SERVER_TOOL_INPUT = ("toolUsePromptTokenCount", "tool_use_prompt_token_count")
# Anthropic and Bedrock alone leave the cache out of their input count.
_READ_BESIDE_INPUT = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITTEN_BESIDE_INPUT = (
    "cache_creation_input_tokens",
    "cacheCreationInputTokens",
    "cacheWriteInputTokens",
)
_CACHED = (
    "prompt_tokens_details/cached_tokens",
    "input_tokens_details/cached_tokens",
    "input_token_details/cache_read",
    *_READ_BESIDE_INPUT,
    "cache_read_tokens",
    "prompt_cache_hit_tokens",
    *("cached_tokens", "cached_input_tokens", "cachedInputTokens"),
    *("cachedContentTokenCount", "cached_content_token_count"),
)
_WRITTEN = (
    "prompt_tokens_details/cache_write_tokens",
    "input_tokens_details/cache_write_tokens",
    "input_token_details/cache_creation",
    *_WRITTEN_BESIDE_INPUT,
    *("cache_write_tokens", "cache_write_input_tokens"),
)
_WRITTEN_FOR_AN_HOUR = ("cache_creation/ephemeral_1h_input_tokens",)
_REASONING = (
    "completion_tokens_details/reasoning_tokens",
    "output_tokens_details/reasoning_tokens",
    "output_tokens_details/thinking_tokens",
    "output_token_details/reasoning",
    "output_reasoning_tokens",
    "details/reasoning_tokens",
    *("reasoning_tokens", "reasoning_output_tokens", "reasoningTokens"),
    *("thoughtsTokenCount", "thoughts_token_count"),
)
_CALLS = ("requests", "calls", "successful_requests")
_COST = ("cost", "total_cost", "cost_usd")
_UPSTREAM_COST = ("cost_details/upstream_inference_cost",)
_DECIMAL = re.compile(r"\d+(\.\d+)?(E-\d+)?", re.ASCII)

Pricing = Callable[[Usage, int], float | None]
"""Gives US dollars for a usage and the number of its cache writes that are kept for an hour."""


def read_usage(reported: Any, price: Pricing | None = None) -> Usage:
    """The usage of one response. If it states no cost, `price` gives one."""
    inputs, outputs = _count(reported, _INPUT), _count(reported, _OUTPUT)
    if inputs is not None and pick(reported, "prompt_tokens") is None:
        for names in (_READ_BESIDE_INPUT, _WRITTEN_BESIDE_INPUT):
            inputs += _count(reported, names) or 0
        inputs += _count(reported, _SERVER_TOOL_INPUT) or 0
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
    if pick(reported, "is_byok"):
        fee, cost = usage.cost or 0.0, _number(reported, _UPSTREAM_COST) or None
    elif (cost := usage.cost) is not None or price is None:
        return usage
    if cost is None and price is not None:
        cost = price(usage, _count(reported, _WRITTEN_FOR_AN_HOUR) or 0)
    return replace(usage, cost=None if cost is None else fee + cost, cost_at_least=fee)


def read_agent_usage(
    usage: Any, model: str | None, find_price: Callable[[str], Pricing | None]
) -> Usage:
    """What an agent reports: one usage, or the sum of a list of them or of a dict of them by model.

    A usage with no cost of its own is priced by its model.
    """
    if isinstance(usage, list | tuple):
        return sum((read_agent_usage(each, model, find_price) for each in usage), Usage())
    if _is_by_model(usage):
        parts = (read_agent_usage(each, model or name, find_price) for name, each in usage.items())
        return sum(parts, Usage())
    has_cost = _number(usage, _COST) is not None
    read = read_usage(usage, find_price(model) if model and not has_cost else None)
    # Frameworks count a reply that came without usage as no tokens at all.
    unmeasured = pick(usage, "unmeasured_requests") or (read.tokens == 0 and not has_cost)
    return read + Usage.unknown() if unmeasured and read.calls else read


def stated_usage(counts: Any, cost: Any = None, calls: int = 1) -> Usage:
    """Tokens and cost as a log states them. Nothing is priced: the source knew its rates."""
    stated = as_dict(counts) | ({} if cost is None else {"cost": cost})
    return replace(read_agent_usage(_numbers(stated), None, lambda _: None), calls=calls)


def total_usage(spent: Iterable[Usage]) -> Usage:
    """The sum; unknown, rather than nothing, if no call was recorded."""
    parts = list(spent)
    return sum(parts[1:], parts[0]) if parts else Usage.unknown()


def _is_by_model(usage: Any) -> bool:
    parts = usage.values() if isinstance(usage, Mapping) else ()
    return bool(parts) and all(_count(part, _INPUT) is not None for part in parts)


def _numbers(value: Any) -> Any:
    """OTLP writes its counts as text. One that no run could reach is unknown."""
    if isinstance(value, dict):
        return {name: _numbers(item) for name, item in value.items()}
    if value is True:
        return value  # A flag, such as OpenRouter's `is_byok`.
    number = as_number(value)
    return number if number is not None and number < 1e12 else None


@cache
def _outer_keys(paths: tuple[str, ...]) -> frozenset[str]:
    return frozenset(path.partition("/")[0] for path in paths)


def _number(source: Any, paths: tuple[str, ...]) -> float | None:
    if type(source) is dict and _outer_keys(paths).isdisjoint(source):
        return None  # The usual case, so kept cheap.
    for path in paths:
        value = pick(source, path)
        if type(value) is str and _DECIMAL.fullmatch(value):  # A Decimal that came as JSON.
            value = float(value)
        if type(value) in (int, float, Decimal) and math.isfinite(value) and value >= 0:
            return float(value)
    return None


def _count(source: Any, paths: tuple[str, ...]) -> int | None:
    number = _number(source, paths)
    return None if number is None else int(number)
