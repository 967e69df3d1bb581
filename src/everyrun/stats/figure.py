"""An estimate with its interval."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Figure:
    """A rate and its 95% interval, which are None when unknown. `n` counts tasks or items."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0
    worst: float | None = None
    """The value if every errored or missing trial failed. None if there are no such trials."""
    best: float | None = None
    """The value if every one of them passed."""

    def to_json(self) -> dict[str, float | None]:
        document = {"value": self.value, "low": self.low, "high": self.high, "n": self.n}
        if self.worst is None:
            return document
        return document | {"worst": self.worst, "best": self.best}
