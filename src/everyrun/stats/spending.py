"""The total of many usages."""

import math
from dataclasses import fields
from operator import attrgetter
from typing import Any

from everyrun.records import Usage
from everyrun.stats.intervals import DECIMALS

_COUNTS = [field.name for field in fields(Usage) if not field.name.startswith("cost")]
_BATCH = 256


class Spending:
    """Several times faster than `Usage.__add__`, and the same to the last digit in any order."""

    def __init__(self, *spent: Usage) -> None:
        self._batch = list(spent)
        self._costs = [usage.cost_at_least for usage in spent]
        self._whole = all(usage.cost is not None for usage in spent)

    def add(self, usage: Usage) -> None:
        self._batch.append(usage)
        self._costs.append(usage.cost_at_least)
        self._whole &= usage.cost is not None
        if len(self._batch) >= _BATCH:
            self._batch = [Usage(**self._counts())]

    def total(self) -> Usage:
        known = round(math.fsum(self._costs), DECIMALS)
        return Usage(**self._counts(), cost=known if self._whole else None, cost_at_least=known)

    def _counts(self) -> dict[str, Any]:
        columns = {name: list(map(attrgetter(name), self._batch)) for name in _COUNTS}
        return {name: None if None in each else sum(each) for name, each in columns.items()}
