"""The total of many usages."""

import math
from dataclasses import fields
from operator import attrgetter
from typing import Any

from everyrun.records import Usage
from everyrun.stats.intervals import DECIMALS

_COUNTS = [attrgetter(field.name) for field in fields(Usage) if field.name != "cost"]
_BATCH = 256


class Spending:
    """Several times faster than `Usage.__add__`, and the same to the last digit in any order."""

    def __init__(self, *spent: Usage) -> None:
        self._batch = [Usage(), *spent]
        self._costs: list[Any] = [usage.cost for usage in spent]

    def add(self, usage: Usage) -> None:
        self._batch.append(usage)
        self._costs.append(usage.cost)
        if len(self._batch) >= _BATCH:
            self._batch = [self._counts(cost=None)]

    def total(self) -> Usage:
        known = None not in self._costs
        return self._counts(cost=round(math.fsum(self._costs), DECIMALS) if known else None)

    def _counts(self, cost: float | None) -> Usage:
        columns = (list(map(count, self._batch)) for count in _COUNTS)
        sums: list[Any] = [None if None in column else sum(column) for column in columns]
        return Usage(*sums, cost)
