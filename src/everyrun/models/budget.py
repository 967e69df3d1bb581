"""What a run has spent, against its cap."""

from everyrun.records import StopRun, Usage


class Budget:
    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent = Usage()
        self._counted: float | None = 0.0

    def charge(self, usage: Usage, at_most: float | None = None) -> None:
        """`at_most` counts against the cap in place of an unknown cost. It is never reported."""
        self.spent += usage
        cost = at_most if usage.cost is None else usage.cost
        self._counted = None if cost is None or self._counted is None else self._counted + cost

    def check(self) -> None:
        if self.cap is None:
            return
        if self._counted is None:
            raise StopRun(
                "the cost of a call is unknown, so --max-cost cannot be kept. Go on without it."
            )
        if self._counted >= self.cap:
            raise StopRun(f"the cost cap of ${self.cap:g} was reached (--max-cost).")
