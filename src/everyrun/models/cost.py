"""What calls cost, by the table of genai-prices, and a run's spending against its cap."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from everyrun.messages.usage import read_agent_usage, read_usage
from everyrun.messages.values import as_list, as_number, pick
from everyrun.models.endpoint import PROVIDERS, Endpoint
from everyrun.records import InputError, StopRun, Usage, Verdict, is_loopback

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


Spend = Callable[[Usage], None]

MAX_UNREPORTED = 20
"""Trials that may be cut short with an unknown cost before any trial has had a known one."""

_TOOL_RATES = {
    "web_search_call": "web_searches_kcount",
    "file_search_call": "storage_searches_kcount",
    "code_interpreter_call": "code_executions_kcount",
    "image_generation_call": "",
}
"""The tools that a provider runs and bills apart from tokens, each with its rate's name, if any."""


@dataclass(frozen=True, slots=True)
class Price:
    """One model's rates."""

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

    def of_tools(self, body: Any) -> float | None:
        """US dollars for the provider's own tools in a reply. None if one has no known rate."""
        kinds = [pick(item, "type") for item in as_list(pick(body, "output"))]
        counts = {rate: float(kinds.count(kind)) for kind, rate in _TOOL_RATES.items()}
        searches = as_number(pick(body, "usage/server_tool_use/web_search_requests"))
        counts["web_searches_kcount"] += searches or 0
        if not (used := {rate: count for rate, count in counts.items() if count}):
            return 0.0
        listed = vars(self.model.get_prices(datetime.now(UTC)))
        if any(listed.get(rate) is None for rate in used):
            return None
        return sum(count * _at_size(listed[rate], 0) for rate, count in used.items()) / 1e3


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


def priced_usage(usage: Any, model: str | None = None) -> Usage:
    """The usage that a user's agent reports. A part that states no cost is priced by `model`."""
    return read_agent_usage(
        usage, model, lambda name: price.of if (price := _price_by_name(name)) else None
    )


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


class CapReached(StopRun):
    """No call may start, as the cap has been reached or cannot be kept."""


class Budget:
    """A run's spending, checked against its cap.

    The cap counts an estimate for each cost that is unknown. `spent` never includes one.
    """

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent = Usage()
        self._estimated = 0.0
        self._unreported_trials = 0
        self._highest_trial_cost: float | None = None
        self._cannot_estimate = False

    def charge(self, usage: Usage, at_most: float | None = None) -> None:
        """Add the usage. `at_most` is the estimate to count if its cost is unknown."""
        self.spent += usage
        if usage.cost is None:
            self._estimated += at_most or 0.0
            self._cannot_estimate |= at_most is None and usage.tokens is not None  # No price.

    def verify_price(self, endpoint: Endpoint) -> None:
        """Raise InputError if there is a cap, and the model has no price to keep it by."""
        if self.cap is not None and price_at(endpoint) is None:
            problem = "its price is not known, so --max-cost cannot be kept. Use --max-time."
            raise InputError(problem, endpoint.name)

    def note_trial(self, trial: Verdict) -> None:
        """Count a trial of a user's agent. An unknown cost is taken to be the highest so far."""
        cost = trial.usage.get("agent", Usage.unknown()).cost
        if cost is not None:
            self._highest_trial_cost = max(cost, self._highest_trial_cost or 0.0)
            return
        self._unreported_trials += 1
        if self._highest_trial_cost is None and trial.outcome != "errored":
            never_reports = trial.ended == "done" or self._unreported_trials > MAX_UNREPORTED
            self._cannot_estimate |= never_reports

    def check(self) -> None:
        """Raise CapReached if no further call may start."""
        if self.cap is None:
            return
        if self._cannot_estimate:
            raise CapReached(
                "the agent's cost is not known, so --max-cost cannot be kept. Have it report its "
                "usage, with a cost or a model that has a price, or use --max-time."
            )
        known = self.spent.cost_at_least
        estimated = self._estimated + self._unreported_trials * (self._highest_trial_cost or 0.0)
        if known + estimated >= self.cap:
            how = ", with an estimate for costs that are unknown" if known < self.cap else ""
            raise CapReached(f"the cost cap of ${self.cap:g} was reached{how} (--max-cost).")


class Charges:
    """The usage of one completion, over all its attempts.

    Each part goes to the budget and to `spend` at once, so none is lost if the call then fails.
    """

    def __init__(self, endpoint: Endpoint, budget: Budget, spend: Spend | None) -> None:
        self.total = Usage()
        self._endpoint, self._budget, self._spend = endpoint, budget, spend

    def add(self, body: Any, sent: int, received: int, *, calls: int = 1) -> None:
        """Charge an attempt that the provider may bill. `sent` and `received` are in bytes."""
        # An alias may be answered by a more expensive model.
        price = price_at(self._endpoint, pick(body, "model"))
        if reported := pick(body, "usage"):
            tier = pick(body, "service_tier") or pick(reported, "service_tier")
            usage = read_usage(reported, partial(price.of, tier=tier) if price else None)
            if price and pick(reported, "cost") is None and (fee := price.of_tools(body)) != 0:
                usage += Usage(cost=fee)
        else:
            usage = Usage.unknown(calls)
        # No text has more tokens than bytes.
        most = price.of(Usage(1, sent, received)) if price and usage.cost is None else None
        self._charge(usage, most)

    def add_free(self) -> None:
        """Count a request that no provider bills, such as for a list of models."""
        self._charge(Usage(calls=1), None)

    def add_refusal(self) -> None:
        """Count a request that was refused before the model wrote anything."""
        self._charge(Usage(calls=1, cost=0.0 if price_at(self._endpoint) else None), None)

    def _charge(self, usage: Usage, at_most: float | None) -> None:
        self.total += usage
        self._budget.charge(usage, at_most)
        if self._spend:
            self._spend(usage)
