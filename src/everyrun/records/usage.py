"""Tokens and cost. What is unknown stays None, and makes any sum that includes it None."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

N = TypeVar("N", int, float)


def _add(left: N | None, right: N | None) -> N | None:
    return None if left is None or right is None else left + right


@dataclass(frozen=True, slots=True)
class Usage:
    """`Usage()` is nothing spent. Cached and reasoning tokens are parts of the two totals."""

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cached_tokens: int | None = 0
    cache_write_tokens: int | None = 0
    reasoning_tokens: int | None = 0
    cost: float | None = 0.0
    """US dollars."""
    tokens_at_least: int = 0
    """The sum of the parts that are known. It equals `tokens` unless that is None."""
    cost_at_least: float = 0.0
    """The same for `cost`."""

    def __post_init__(self) -> None:
        tokens = (self.input_tokens or 0) + (self.output_tokens or 0)
        if self.tokens is not None or tokens > self.tokens_at_least:
            object.__setattr__(self, "tokens_at_least", tokens)
        if self.cost is not None:
            object.__setattr__(self, "cost_at_least", self.cost)

    @classmethod
    def unknown(cls, calls: int = 0) -> "Usage":
        return cls(calls, None, None, None, None, None, None)

    @property
    def tokens(self) -> int | None:
        return _add(self.input_tokens, self.output_tokens)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            _add(self.input_tokens, other.input_tokens),
            _add(self.output_tokens, other.output_tokens),
            _add(self.cached_tokens, other.cached_tokens),
            _add(self.cache_write_tokens, other.cache_write_tokens),
            _add(self.reasoning_tokens, other.reasoning_tokens),
            _add(self.cost, other.cost),
            self.tokens_at_least + other.tokens_at_least,
            self.cost_at_least + other.cost_at_least,
        )


def add_by_role(spent: Iterable[Mapping[str, Usage]]) -> dict[str, Usage]:
    """Totals for each role: "agent", "user" and "judge"."""
    totals: dict[str, Usage] = {}
    for by_role in spent:
        for role, usage in by_role.items():
            totals[role] = totals[role] + usage if role in totals else usage
    return totals
