"""Tokens and cost as a source states them. Nothing is priced here: the source knew its rates."""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any

from everyrun.records import Usage
from everyrun.traces.fields import as_count, as_number, has, pick

_INPUT = ("input_tokens", "prompt_tokens", "promptTokenCount", "prompt_token_count", "inputTokens")
_OUTPUT = (
    "output_tokens",
    "completion_tokens",
    "candidatesTokenCount",
    "candidates_token_count",
    "outputTokens",
)
_CACHED = (
    "cached_tokens",
    "cache_read_input_tokens",
    "input_tokens_cache_read",
    "input_tokens_details/cached_tokens",
    "prompt_tokens_details/cached_tokens",
    "input_token_details/cache_read",
)
_CACHE_WRITE = (
    "cache_write_tokens",
    "cache_creation_input_tokens",
    "input_tokens_cache_write",
    "input_token_details/cache_creation",
)
_REASONING = (
    "reasoning_tokens",
    "output_tokens_details/reasoning_tokens",
    "completion_tokens_details/reasoning_tokens",
    "output_token_details/reasoning",
)


def stated_usage(counts: Any, cost: Any = None, calls: int = 1) -> Usage:
    given, made, cached, written, reasoning = (
        as_count(pick(counts, *names))
        for names in (_INPUT, _OUTPUT, _CACHED, _CACHE_WRITE, _REASONING)
    )
    if given is not None:
        with_cache = given + (cached or 0) + (written or 0)
        if _leaves_cache_out(counts, with_cache + (made or 0)):
            given = with_cache
    dollars = as_number(pick(counts, "cost", "cost_usd", "total_cost") if cost is None else cost)
    sound = dollars is not None and 0 <= dollars < 1e9
    return Usage(calls, given, made, cached, written, reasoning, dollars if sound else None)


def _leaves_cache_out(counts: Any, total_if_so: int) -> bool:
    """Anthropic, and Inspect after it, count cached tokens apart from the input."""
    if (stated := as_count(pick(counts, "total_tokens"))) is not None:
        return stated == total_if_so
    return has(counts, "input_tokens") and any(
        key in counts for key in ("cache_read_input_tokens", "cache_creation_input_tokens")
    )


def total(spent: Iterable[Usage]) -> Usage:
    """The sum; unknown, rather than nothing, if no call was recorded."""
    parts = list(spent)
    return reduce(add, parts) if parts else Usage.unknown()
