"""Cells, the diff of rows, and what is ignored."""

import json
from decimal import Decimal

import pytest

from everyrun.records import (
    Change,
    Ignored,
    InputError,
    Table,
    diff_rows,
    fit_cell,
    from_cell,
    to_cell,
)

ORDERS = Table("orders", {"id": "number", "made_at": "text"}, ("id",))


@pytest.mark.parametrize(
    "value", [None, "", 0.1, b"\0\xff", -(2**63), 10**30, float("-inf"), Decimal("0." + "1" * 30)]
)
def test_a_cell_survives_strict_json(value):
    assert from_cell(json.loads(json.dumps(to_cell(value), allow_nan=False))) == value


@pytest.mark.parametrize("cell", [{"$blob": "zz"}, {"$blob": 1}, {"$number": "x"}, {"$number": 1}])
def test_json_that_only_looks_tagged_is_left_alone(cell):
    assert from_cell(cell) == cell


@pytest.mark.parametrize(
    ("text", "number"), [("1e3", 1000), ("+5", 5), (".5", 0.5), ("007", 7), ("A", "A")]
)
def test_text_in_a_numeric_column_is_read_as_the_database_would(text, number):
    assert fit_cell(text, "number") == number


def test_a_row_is_known_by_its_key_and_not_by_its_place():
    one, two = {"id": 1, "made_at": "x"}, {"id": 2, "made_at": "x"}
    assert diff_rows(ORDERS, {1: one, 2: two}, {1: two, 2: one}) == []
    assert [c.operation for c in diff_rows(ORDERS, {1: one}, {1: two})] == ["delete", "insert"]


def test_rows_with_no_key_are_a_multiset():
    table, a, b = Table("t", {"x": "any"}), {"x": "a"}, {"x": "b"}
    assert diff_rows(table, {1: a, 2: a}, {3: a}) == [Change("t", a, None)]
    assert diff_rows(table, {1: a}, {1: b}) == [Change("t", a, b)]


@pytest.mark.parametrize(
    ("pattern", "table", "column"),
    [
        ("Orders", True, False),
        ("ord*", True, False),
        ("orders.*", True, True),
        ("*.*_AT", False, True),
        ("orders.[!i]*", False, True),
        ("orders.id", False, False),
        ("order", False, False),
    ],
)
def test_a_pattern_covers_a_table_or_a_column(pattern, table, column):
    ignored = Ignored((pattern,))
    assert (ignored.table("orders"), ignored.column("orders", "made_at")) == (table, column)


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [("order.id", '"orders.id"'), ("made_at", '"*.made_at"'), ("*_at", '"*.*_at"')],
)
def test_a_pattern_that_cannot_have_been_meant_is_refused(pattern, hint):
    with pytest.raises(InputError) as refused:
        Ignored((pattern,)).verify({"orders": ORDERS}, "suite.yaml:6")
    assert hint in str(refused.value)
