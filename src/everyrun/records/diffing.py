"""Turns two versions of some rows into changes. Every backend, and the grader, uses this."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from everyrun.records.cells import freeze
from everyrun.records.rows import Change, Row, Table


def diff_rows(table: Table, before: Mapping[Any, Row], after: Mapping[Any, Row]) -> list[Change]:
    """The changes that turn the rows `before` into the rows `after`.

    Both map a row's place, such as its rowid, to the row. A row is known by its primary key. Rows
    without one are a multiset, and their place only serves to show a delete and an insert as the
    update that they were.
    """
    old: dict[Hashable, list[Any]] = defaultdict(list)
    for place, row in before.items():
        old[freeze(table.key_of(row) or row)].append(place)

    changes, new = [], {}
    for place, row in after.items():
        key = table.key_of(row)
        if twins := old.get(freeze(key or row)):
            if freeze(was := before[twins.pop()]) != freeze(row):
                changes.append(Change(table.name, was, row, key))
        else:
            new[place] = row

    for place in (place for places in old.values() for place in places):
        was, key = before[place], table.key_of(before[place])
        updated = not key and place in new and not table.key_of(new[place])
        changes.append(Change(table.name, was, new.pop(place) if updated else None, key))
    return changes + [Change(table.name, None, row, table.key_of(row)) for row in new.values()]
