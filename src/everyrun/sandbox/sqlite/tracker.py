"""Finds the rows that changed in one trial's database, without ever writing to it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from sqlite3 import Connection

from everyrun.records import Change, Row, diff_rows
from everyrun.sandbox.sqlite.layout import LOG, Layout, Values, read_layouts

_REMEMBERED_ROWS = 1024

Overlay = dict[Values, Values | None]
"""The rows of one table that differ from the template, by place. None is a deleted row."""


@dataclass(frozen=True, slots=True)
class Scan:
    """A whole table, for when the log cannot be relied on."""

    layout: Layout
    rows: Mapping[Values, Values]


@dataclass(frozen=True)
class Template:
    """The database that every copy started from. It holds the old values of untouched rows."""

    connection: Connection
    layouts: Mapping[str, Layout]
    logged: list[Layout]
    unlogged: Mapping[str, Scan]
    """Virtual tables, which cannot have triggers."""
    skipped: frozenset[str]
    schema_version: int
    lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def original(self) -> Callable[[int, Values], Values | None]:
        """The row at a place of a logged table. A task's trials all touch much the same rows."""

        @lru_cache(_REMEMBERED_ROWS)
        def fetch(index: int, place: Values) -> Values | None:
            with self.lock:
                return self.logged[index].fetch(self.connection, place)

        return fetch


class Tracker:
    """Follows the log, at a cost in proportion to the rows touched.

    After a schema change, or a commit that left no entry in the log and that `log_is_whole` cannot
    vouch for, it compares whole tables for the rest of the trial.
    """

    def __init__(
        self, connection: Connection, template: Template, log_is_whole: Callable[[], bool]
    ) -> None:
        self._connection = connection
        self._template = template
        self._log_is_whole = log_is_whole
        self._schema_version = template.schema_version
        self._following_log = True
        self._position = 0
        self._data_version = self._pragma("data_version")
        self._overlay: dict[int, Overlay] = defaultdict(dict)
        self._start_overlay: dict[int, Overlay] = {}
        self._scans = self._start_scans = dict(template.unlogged)

    def begin(self) -> None:
        """Make the present state the start state."""
        self.poll()
        self._start_overlay = {index: dict(rows) for index, rows in self._overlay.items()}
        self._start_scans = dict(self._scans)

    def excuse_schema_change(self, old_version: int, new_version: int) -> None:
        """The schema is the same at these two versions."""
        if self._schema_version == old_version:
            self._schema_version = new_version

    def poll(self) -> list[Change]:
        if self._pragma("data_version") == self._data_version:
            return []
        self._connection.execute("BEGIN")  # One snapshot, whatever is committed meanwhile.
        try:
            same_schema = self._pragma("schema_version") == self._schema_version
            self._data_version = self._pragma("data_version")
            entries = self._new_entries() if self._following_log and same_schema else []
            if self._following_log and not (entries or (same_schema and self._log_is_whole())):
                self._give_up_the_log()
            return self._follow(entries) + self._rescan()
        finally:
            self._connection.execute("ROLLBACK")

    def net_changes(self) -> list[Change]:
        changes = []
        for index, overlay in sorted(self._overlay.items()):
            start = self._known(index, self._start_overlay.get(index, {}), overlay)
            layout = self._template.logged[index]
            changes += _diff(layout, start, layout, overlay)
        return changes + _diff_scans(self._start_scans, self._scans)

    def _pragma(self, name: str) -> int:
        return int(self._connection.execute(f"PRAGMA {name}").fetchall()[0][0])

    def _new_entries(self) -> list[Values]:
        found = self._connection.execute(f"SELECT * FROM {LOG} WHERE seq > ?", (self._position,))
        entries = found.fetchall()
        self._position = entries[-1][0] if entries else self._position
        return entries

    def _follow(self, entries: list[Values]) -> list[Change]:
        touched: dict[int, dict[Values, None]] = defaultdict(dict)
        for _, index, *place in entries:
            touched[index][tuple(place[: len(self._template.logged[index].place)])] = None
        changes = []
        for index, places in touched.items():
            layout, overlay = self._template.logged[index], self._overlay[index]
            before = self._known(index, overlay, places)
            after = {place: layout.fetch(self._connection, place) for place in places}
            overlay.update(after)
            changes += _diff(layout, before, layout, after)
        return changes

    def _known(self, index: int, overlay: Overlay, places: Iterable[Values]) -> Overlay:
        original = self._template.original
        return {p: overlay[p] if p in overlay else original(index, p) for p in places}

    def _give_up_the_log(self) -> None:
        self._scans, self._start_scans = dict(self._scans), dict(self._start_scans)
        for index, layout in enumerate(self._template.logged):
            with self._template.lock:
                original = layout.scan(self._template.connection)
            for scans, overlays in (
                (self._scans, self._overlay),
                (self._start_scans, self._start_overlay),
            ):
                rows = {**original, **overlays.get(index, {})}
                kept = {place: values for place, values in rows.items() if values}
                scans[layout.table.name] = Scan(layout, kept)
        self._following_log = False
        self._overlay.clear()

    def _rescan(self) -> list[Change]:
        if self._following_log:
            layouts = {name: scan.layout for name, scan in self._scans.items()}
        else:
            layouts = read_layouts(self._connection)
        previous = self._scans
        self._scans = {
            name: Scan(layout, layout.scan(self._connection))
            for name, layout in layouts.items()
            if name not in self._template.skipped
        }
        return _diff_scans(previous, self._scans)


def _diff_scans(before: Mapping[str, Scan], after: Mapping[str, Scan]) -> list[Change]:
    changes = []
    for name in sorted({*before, *after}):
        old = before.get(name) or Scan(after[name].layout, {})
        new = after.get(name) or Scan(old.layout, {})
        changes += _diff(old.layout, old.rows, new.layout, new.rows)
    return changes


def _diff(
    old: Layout,
    before: Mapping[Values, Values | None],
    new: Layout,
    after: Mapping[Values, Values | None],
) -> list[Change]:
    alike = list(old.table.columns) == list(new.table.columns)

    def differing(
        layout: Layout, rows: Mapping[Values, Values | None], others: Mapping[Values, Values | None]
    ) -> dict[Values, Row]:
        return {
            place: layout.row(values)
            for place, values in rows.items()
            if values and not (alike and others.get(place) == values)
        }

    return diff_rows(new.table, differing(old, before, after), differing(new, after, before))
