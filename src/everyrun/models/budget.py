"""What a run has spent against its cap, and what each attempt at a call adds to that."""

from collections.abc import Callable
from typing import Any

from everyrun.models.endpoint import Endpoint
from everyrun.models.prices import price_at
from everyrun.models.shapes import field
from everyrun.models.usage import priced_usage
from everyrun.records import StopRun, Usage, Verdict

Spend = Callable[[Usage], None]

MOST_UNREPORTED = 20
"""Trials that may be cut short with an unknown cost before any trial has had a known one."""


class CapReached(StopRun):
    """No call may start, as the cap has been reached or cannot be kept."""


class Budget:
    """The cap counts an estimate for each cost that is unknown. `spent` never includes one."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent = Usage()
        self._estimated = 0.0
        self._unreported_trials = 0
        self._dearest_trial: float | None = None
        self._cannot_estimate = False

    def charge(self, usage: Usage, at_most: float | None = None) -> None:
        """`at_most` is the estimate to count if the cost is unknown."""
        self.spent += usage
        if usage.cost is None:
            self._estimated += at_most or 0.0
            self._cannot_estimate |= at_most is None and usage.tokens is not None  # No price.

    def note_trial(self, trial: Verdict) -> None:
        """Count a trial of a user's own agent as the dearest one, if its cost is not all known."""
        cost = trial.usage.get("agent", Usage.unknown()).cost
        if cost is not None:
            self._dearest_trial = max(cost, self._dearest_trial or 0.0)
            return
        self._unreported_trials += 1
        if self._dearest_trial is None and trial.outcome != "errored":
            never_reports = trial.ended == "done" or self._unreported_trials > MOST_UNREPORTED
            self._cannot_estimate |= never_reports

    def check(self) -> None:
        if self.cap is None:
            return
        if self._cannot_estimate:
            raise CapReached(
                "the agent's cost is not known, so --max-cost cannot be kept. Have it report its "
                "usage, with a cost or a model that has a price, or use --max-time."
            )
        known = self.spent.cost_at_least
        estimated = self._estimated + self._unreported_trials * (self._dearest_trial or 0.0)
        if known + estimated >= self.cap:
            how = ", with an estimate for costs that are unknown" if known < self.cap else ""
            raise CapReached(f"the cost cap of ${self.cap:g} was reached{how} (--max-cost).")


class Bill:
    """The usage of one completion, over all its attempts.

    Each part goes to the budget and to `spend` at once, so none is lost if the call then fails.
    """

    def __init__(self, endpoint: Endpoint, budget: Budget, spend: Spend | None) -> None:
        self.total = Usage()
        self._endpoint, self._budget, self._spend = endpoint, budget, spend

    def add(self, body: Any, sent: int, received: int, *, calls: int = 1) -> None:
        """An attempt that the provider may charge for. `sent` and `received` are in bytes."""
        # An alias may be answered by a dearer model.
        price = price_at(self._endpoint, field(body, "model"))
        usage = Usage.unknown(calls)
        if reported := field(body, "usage"):
            tier = field(body, "service_tier") or field(reported, "service_tier")
            usage = priced_usage(reported, price, tier)
        # No text has more tokens than bytes.
        most = price.of(Usage(1, sent, received)) if price and usage.cost is None else None
        self._charge(usage, most)

    def add_refusal(self) -> None:
        """A request that was refused before the model wrote anything."""
        self._charge(Usage(calls=1, cost=0.0 if price_at(self._endpoint) else None), None)

    def _charge(self, usage: Usage, at_most: float | None) -> None:
        self.total += usage
        self._budget.charge(usage, at_most)
        if self._spend:
            self._spend(usage)
