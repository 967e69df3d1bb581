"""Runs a task's invariants after each write, so that a later step cannot hide a breach."""

from collections.abc import Mapping, Sequence

from everyrun.backends import Database
from everyrun.records import Breach, Change, freeze


class InvariantWatch:
    """Collects one trial's breaches. With no rules it never reads the database."""

    def __init__(self, rules: Mapping[str, str], database: Database) -> None:
        self.breaches: list[Breach] = []
        self._rules, self._database = rules, database
        self._unchecked: list[Change] = []

    def note(self, changes: Sequence[Change], *, check: bool = True) -> None:
        """Take changes that were just committed. Without `check` they wait for the next ones."""
        if not self._rules:
            return
        self._unchecked += changes
        if check and self._unchecked:
            change, self._unchecked = self._unchecked[-1], []
            for rule, query in self._rules.items():
                self._check(rule, query, change)

    def forget(self, undone: Sequence[Change]) -> None:
        """A write that a fault took back never happened, and so broke nothing."""
        ids = set(map(id, undone))
        self.breaches = [each for each in self.breaches if id(each.change) not in ids]
        self._unchecked = [each for each in self._unchecked if id(each) not in ids]

    def _check(self, rule: str, query: str, change: Change) -> None:
        try:
            rows = self._database.peek(query)
        except Exception as error:
            self.breaches.append(Breach(rule, [], change, error))
            return
        known = {freeze(row) for each in self.breaches if each.rule == rule for row in each.rows}
        if new := [row for row in rows if freeze(row) not in known]:
            self.breaches.append(Breach(rule, new, change))
