"""Tokens and cost as a source states them. Nothing is priced here: the source knew its rates."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

from everyrun.models import read_usage
from everyrun.records import Usage
from everyrun.traces.fields import as_dict, as_number

_NAMES = {
    "promptTokenCount": "prompt_tokens",
    "candidatesTokenCount": "completion_tokens",
    "totalTokenCount": "total_tokens",
    "cost_usd": "cost",
}


def stated_usage(counts: Any, cost: Any = None, calls: int = 1) -> Usage:
    stated = as_dict(counts) | ({} if cost is None else {"cost": cost})
    return replace(read_usage(_numbers(stated)), calls=calls)


def _numbers(value: Any) -> Any:
    """OTLP writes its counts as text. One that no run could reach is unknown."""
    if isinstance(value, dict):
        return {_NAMES.get(name, name): _numbers(item) for name, item in value.items()}
    if value is True:
        return value  # A flag, such as OpenRouter's `is_byok`.
    number = as_number(value)
    return number if number is not None and number < 1e12 else None


def total(spent: Iterable[Usage]) -> Usage:
    """The sum; unknown, rather than nothing, if no call was recorded."""
    parts = list(spent)
    return reduce(add, parts) if parts else Usage.unknown()
