"""Compares the changes that were made with those that were expected, and names the failure."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from everyrun.grading.matchers import Matcher, as_written, cell_matches, has_matcher, unmet
from everyrun.grading.matching import Pairs, Write, canonical, is_decimal, pair_up
from everyrun.records import (
    SCHEMA,
    Change,
    ColumnKind,
    Diff,
    FailureKind,
    Ignored,
    Row,
    Schema,
    Table,
)

Column = tuple[str, str]

_NEAREST_AMONG = 200


def compare_changes(
    expected: Sequence[Change],
    actual: Sequence[Change],
    schema: Schema,
    ignored: Ignored,
    json_texts: Collection[Column] = (),
) -> tuple[list[Diff], FailureKind | None]:
    """Every difference, and the kind of failure; nothing and None if the end states agree.

    Only rows are compared. Changes to the schema are for `compare_schemas`. The columns in
    `json_texts` hold JSON as text, whatever their declared type.
    """
    expected, actual = ([c for c in each if c.table != SCHEMA] for each in (expected, actual))
    cells = ((c.table, *cell) for c in actual for cell in (c.after or {}).items())
    decimals = {(table, column) for table, column, cell in cells if is_decimal(cell)}
    comparison = _RowComparison(schema, ignored, json_texts, decimals)
    expected = [comparison.with_generated(change, actual) for change in expected]
    expected = comparison.with_matched(expected, actual)
    actual = [change for change in actual if not comparison.only_follows(change, expected)]
    diffs, kind = comparison.run(expected, actual)
    if diffs and (split := comparison.split_updates(expected, actual)):
        diffs, kind = (diffs, kind) if comparison.run(*split)[0] else ([], None)
    return list(map(_as_json, diffs)), kind


def _as_json(diff: Diff) -> Diff:
    if not has_matcher(diff.expected):
        return diff
    return replace(diff, row=as_written(diff.row), expected=unmet(diff.expected, diff.actual))


@dataclass(frozen=True, slots=True)
class _RowComparison:
    """Compares two lists of changes under one schema and one set of ignored columns."""

    schema: Schema
    ignored: Ignored
    json_texts: Collection[Column]
    decimals: Collection[Column]
    """Columns that were given an exact number, so that an expected one is not rounded either."""

    def run(
        self, expected: Sequence[Change], actual: Sequence[Change]
    ) -> tuple[list[Diff], FailureKind | None]:
        wanted, made = self._writes(expected), self._writes(actual)
        self._add_tests(wanted)
        for writes in (wanted, made) if self.ignored.patterns else ():
            self._name_new_keys(writes)
        pairs = pair_up(wanted, made)
        _pair_near_misses(pairs, wanted, made)
        keys = {
            name: (pairs[write].change.after or {}).get(column)
            for write in pairs
            for column, name in write.new_keys.items()
            if column not in write.values
        }
        wrong = {write: list(self._differences(write, pairs[write], keys)) for write in pairs}
        paired = set(pairs.values())
        extra = [write for write in made if write not in paired]

        diffs = [
            d for w in wanted for d in (wrong[w] if w in wrong else self._unpaired(w, made=False))
        ]
        diffs += [diff for write in extra for diff in self._unpaired(write, made=True)]
        if not diffs:
            return [], None
        if not made:
            return diffs, "no_write"
        untouched = {w.change.table for w in wanted if w not in pairs and w.row is not None}
        if untouched & {write.change.table for write in extra} or any(
            diff.column in self._table(diff.table).references
            for write, found in wrong.items()
            for diff in found
            if write.row is None
        ):
            return diffs, "wrong_record"
        if len(made) == len(wanted):
            return diffs, "wrong_value"
        return diffs, "extra_write" if len(made) > len(wanted) else "partial"

    def only_follows(self, made: Change, expected: Sequence[Change]) -> bool:
        """Whether it is an unlisted update of ignored columns, and those generated from them."""
        generated = self._table(made.table).generated
        if not generated or made.operation != "update":
            return False
        rest = (name for name in made.changed_columns if name not in generated)
        return all(self.ignored.column(made.table, name) for name in rest) and not any(
            (change.table, change.before) == (made.table, made.before) for change in expected
        )

    def with_generated(self, wanted: Change, actual: Sequence[Change]) -> Change:
        """An expected update, in which the generated columns left out have the values they got."""
        unlisted = self._table(wanted.table).generated.difference(wanted.after or ())
        if wanted.before is None or wanted.after is None or not unlisted:
            return wanted
        listed, place = wanted.after, (wanted.table, wanted.before)
        ends = [c.after for c in actual if c.after and (c.table, c.before) == place]
        end = max(ends, key=lambda row: listed.items() <= row.items(), default=wanted.before)
        return replace(wanted, after=listed | {name: end.get(name) for name in sorted(unlisted)})

    def with_matched(self, expected: Sequence[Change], actual: Sequence[Change]) -> list[Change]:
        """The expected changes, with each matcher of an update that holds as what it matched."""
        open_ended = [n for n, c in enumerate(expected) if c.before and has_matcher(c.after)]
        ends: dict[Hashable, list[Row]] = defaultdict(list)
        for change in actual if open_ended else ():
            ends[self._row(change)] += [change.after] if change.after else []

        def matched(change: Change, end: Row) -> Row:
            table, wanted = change.table, change.after or {}
            cells = {
                name: end.get(name)
                for name, value in wanted.items()
                if has_matcher(value)
                and cell_matches(value, end.get(name), self._kind(table, name))
            }
            must = [n for n in cells if isinstance(wanted[n], Matcher) and wanted[n].must_change]
            old, new = (
                self._compared(table, {name: row.get(name) for name in must})
                for row in (change.before or {}, end)
            )
            return {} if old and old == new else cells

        changes = list(expected)
        for index in open_ended:
            change = changes[index]
            twins = ends[self._row(change)]  # Only rows with no key can have more than one.
            end = max(twins or [change.before or {}], key=lambda row: len(matched(change, row)))
            if twins:
                twins.remove(end)
            changes[index] = replace(change, after=(change.after or {}) | matched(change, end))
        return changes

    def split_updates(
        self, expected: Sequence[Change], actual: Sequence[Change]
    ) -> tuple[list[Change], list[Change]] | None:
        """Updates as a delete and an insert, where only an ignored key tells the two apart.

        SQLite gives a new row the id of one that was just deleted, which then reads as an update.
        """
        deleted = {self._row(c) for c in (*expected, *actual) if c.operation == "delete"}

        def split(changes: Sequence[Change]) -> Iterator[Change]:
            for change in changes:
                nameless = not self.ignored.strip(change.table, change.key)
                if (
                    change.operation == "update"
                    and nameless
                    and (not change.key or self._row(change) in deleted)
                ):
                    yield Change(change.table, change.before, None, change.key)
                    yield Change(change.table, None, change.after, change.key)
                else:
                    yield change

        wanted, made = (self._without_rewrites(list(split(each))) for each in (expected, actual))
        return (wanted, made) if (wanted, made) != (list(expected), list(actual)) else None

    def _without_rewrites(self, changes: list[Change]) -> list[Change]:
        """A row with no key that was deleted, and made again, is the row that it was."""
        deleted = defaultdict(list)
        for index, change in enumerate(changes):
            if change.after is None and not change.key:
                deleted[self._row(change)].append(index)
        cancelled: set[int] = set()
        for index, change in enumerate(changes):
            if not change.key and (identical := deleted.get(self._row(change.reversed()))):
                cancelled |= {index, identical.pop()}
        return [change for index, change in enumerate(changes) if index not in cancelled]

    def _table(self, name: str) -> Table:
        return self.schema.get(name) or Table(name, {})

    def _kind(self, table: str, column: str) -> ColumnKind:
        if (table, column) in self.decimals:
            return "decimal"
        declared = self._table(table).columns.get(column, "any")
        return "json_text" if (table, column) in self.json_texts else declared

    def _values(self, table: str, row: Row) -> dict[str, Hashable]:
        return {name: canonical(cell, self._kind(table, name)) for name, cell in row.items()}

    def _compared(self, table: str, row: Row) -> dict[str, Hashable]:
        """The row's values, less those of ignored columns."""
        return self._values(table, self.ignored.strip(table, row))

    def _add_tests(self, wanted: Sequence[Write]) -> None:
        for write in (write for write in wanted if write.row is None):
            table, row = write.change.table, write.change.after or {}
            for name in (name for name in write.values if has_matcher(row[name])):
                write.tests[name] = partial(cell_matches, row[name], kind=self._kind(table, name))

    def _row(self, change: Change) -> Hashable:
        """An existing row is known by its key, ignored or not; without one, by its content."""
        if change.before is None:
            return None
        return change.table, frozenset(self._values(change.table, self._label(change)).items())

    def _writes(self, changes: Sequence[Change]) -> list[Write]:
        writes = []
        for change in changes:
            if self.ignored.table(change.table):
                continue
            values = self._compared(change.table, change.after or {})
            if change.before is not None and change.after is not None:
                old = self._compared(change.table, change.before)
                values = dict.fromkeys(old) | values  # A column that was dropped lost its value.
                values = {name: new for name, new in values.items() if old.get(name) != new}
                if not values:
                    continue
            writes.append(Write(change, self._row(change), values))
        return writes

    def _origin(self, table: str, column: str) -> Column | None:
        """The ignored column that this one's values come from, through any foreign keys."""
        origin, seen = None, set()
        at: Column | None = (table, column)
        while at is not None and at not in seen:
            seen.add(at)
            origin = at if self.ignored.column(*at) else origin
            at = self._table(at[0]).references.get(at[1])
        return origin

    def _name_new_keys(self, writes: Sequence[Write]) -> None:
        """Note each ignored key that one of these writes makes, and one of them points to."""

        def names(write: Write) -> Iterator[tuple[str, Column, Hashable]]:
            table = write.change.table
            for column, cell in (write.change.after or {}).items():
                origin = self._origin(table, column)
                own = write.row is None and origin == (table, column)
                is_name = cell is not None and not has_matcher(cell)
                if origin and is_name and (own or column in write.values):
                    yield column, origin, canonical(cell)

        named = [(write, *name) for write in writes for name in names(write)]
        defined = {
            (origin, key) for write, column, origin, key in named if column not in write.values
        }
        used = {(origin, key) for write, column, origin, key in named if column in write.values}
        linked = defined & used
        for write, column, origin, key in named:
            if (origin, key) in linked:
                write.new_keys[column] = origin, key

    def _differences(self, wanted: Write, made: Write, keys: dict[Hashable, Any]) -> Iterator[Diff]:
        change, expected, actual = made.change, wanted.change.after, made.change.after
        row = self._label(change)
        if expected is None or actual is None:
            if expected is not actual:
                yield self._whole_rows(change, expected, actual)
            return
        absent = None if made.row is None else ...  # A new row's missing column is NULL.
        for column in wanted.values if made.row is None else wanted.values | made.values:
            got = actual.get(column)
            if column in wanted.new_keys:
                name = wanted.new_keys[column]
                if name in keys and canonical(keys[name]) != canonical(got):
                    yield Diff(change.table, row, column, keys[name], got)
            elif column in wanted.tests:
                if not wanted.accepts(made, column):
                    yield Diff(change.table, row, column, expected[column], got)
            elif column not in wanted.values:
                yield Diff(change.table, row, column, (change.before or {}).get(column), got)
            elif wanted.values[column] != made.values.get(column, absent):
                yield Diff(change.table, row, column, expected.get(column), got)

    def _unpaired(self, write: Write, *, made: bool) -> Iterator[Diff]:
        """The differences for a change that was made and not expected, or the reverse."""
        change = write.change.reversed() if made else write.change
        row = self._label(write.change)
        expected, actual = change.after, change.before
        if expected is None or actual is None:
            yield self._whole_rows(write.change, expected, actual)
        else:
            for column in write.values:
                yield Diff(change.table, row, column, expected.get(column), actual.get(column))

    def _label(self, change: Change) -> Row:
        if change.before is None:
            return self.ignored.strip(change.table, change.key)
        return change.key or self.ignored.strip(change.table, change.before)

    def _whole_rows(self, change: Change, expected: Row | None, actual: Row | None) -> Diff:
        label = self._label(change)
        expected, actual = (
            None if row is None else label | self.ignored.strip(change.table, row)
            for row in (expected, actual)
        )
        return Diff(change.table, label, None, expected, actual)


def _pair_near_misses(pairs: Pairs, wanted: Sequence[Write], made: Sequence[Write]) -> None:
    """Pair what is left by its row, and new rows by likeness, so that a diff can name columns."""
    paired = set(pairs.values())
    left: dict[Hashable, list[Write]] = defaultdict(list)
    for write in made:
        if write not in paired:
            left[write.change.table, write.row].append(write)
    for write in wanted:
        if write not in pairs and (options := left[write.change.table, write.row]):
            pairs[write] = max(
                options[:_NEAREST_AMONG], key=lambda o: len(write.values.items() & o.values.items())
            )
            options.remove(pairs[write])
