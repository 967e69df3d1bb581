"""Which end states count as the same, held against brute force."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everyrun.grading import compare_changes
from everyrun.records import Change, Ignored, Table

ORDER = ("orders", "id")
SCHEMA = {
    "orders": Table(
        "orders", {"id": "number", "n": "number", "to": "number"}, ("id",), {"to": ORDER}
    ),
    "lines": Table(
        "lines", {"id": "number", "n": "number", "to": "number"}, ("id",), {"to": ORDER}
    ),
    "tags": Table("tags", {"tag": "text", "at": "text"}),
    "docs": Table("docs", {"id": "number", "body": "json_text", "price": "number"}, ("id",)),
}
IGNORED = Ignored(("orders.id", "lines.id", "*.at"))
OLD_ORDER = 1


def insert(table, **row):
    return Change(table, None, row, SCHEMA[table].key_of(row))


def delete(table, **row):
    return insert(table, **row).reversed()


def update(table, row, **values):
    return Change(table, row, row | values, SCHEMA[table].key_of(row))


def kind(expected, actual):
    diffs, found = compare_changes(expected, actual, SCHEMA, IGNORED)
    assert bool(diffs) == (found is not None)
    return found


def same_by_brute_force(expected, actual):
    """Some one-to-one pairing of the rows, with the renaming of keys that it implies, fits."""

    def fits(pairs):
        if any(wanted.table != made.table for wanted, made in pairs):
            return False
        keys = {w.after["id"]: m.after["id"] for w, m in pairs if w.table == "orders"}
        return all(
            made.after[column] == (keys.get(value, value) if column == "to" else value)
            for wanted, made in pairs
            for column, value in wanted.after.items()
            if column != "id"
        )

    return len(expected) == len(actual) and any(
        fits(list(zip(expected, order, strict=True))) for order in permutations(actual)
    )


@st.composite
def expected_and_actual(draw):
    """New rows that point at each other; and those renamed, shuffled and perhaps spoilt."""
    names = list("ABC"[: draw(st.integers(1, 3))])
    keys = dict(zip(names, draw(st.permutations([11, 12, 13])), strict=False))
    places = [("orders", name) for name in names] + [("lines", None)] * draw(st.integers(0, 3))
    targets = st.sampled_from([*names, *names, OLD_ORDER, None])
    expected, actual = [], []
    for number, (table, name) in enumerate(places):
        row = {"n": draw(st.sampled_from([0, 0, 1])), "to": draw(targets)}
        left_out = draw(st.sampled_from([None, None, None, "n", "to"]))
        expected.append(insert(table, id=name, **{k: v for k, v in row.items() if k != left_out}))
        spoilt = draw(st.sampled_from([None] * 8 + ["to", "to", "to", "n", "twice"]))
        to = draw(targets) if spoilt == "to" else row["to"]
        made = {"n": row["n"] ^ (spoilt == "n"), "to": keys.get(to, to)}
        actual.append(insert(table, id=keys.get(name, 11 + number), **made))
        if spoilt == "twice" and len(actual) < 3:
            actual.append(insert(table, id=30 + number, **made))
    return expected, draw(st.permutations(actual))


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None)
@given(expected_and_actual())
def test_new_rows_match_exactly_when_some_order_and_renaming_fits(case):
    assert (kind(*case) is None) == same_by_brute_force(*case)


def test_a_row_that_may_hold_anything_does_not_take_the_match_of_a_stricter_one():
    expected = [insert("lines", to=1), insert("lines", to=1, n=5)]
    assert (
        kind(expected, [insert("lines", id=1, to=1, n=5), insert("lines", id=2, to=1, n=6)]) is None
    )


def test_many_identical_lines_with_one_astray_get_a_verdict():
    def rows(first_id, last_points_to):
        lines = [insert("lines", id=i, n=0, to=first_id) for i in range(40)]
        lines.append(insert("lines", id=99, n=0, to=last_points_to))
        return [insert("orders", id=first_id, n=0, to=None), *lines]

    assert kind(rows(11, 11), rows(12, 12)) is None
    assert kind(rows(11, 11), rows(12, OLD_ORDER)) == "wrong_record"


def test_an_old_row_that_is_pointed_at_a_new_one_follows_the_renaming():
    def rows(made, pointed_at):
        line = {"id": 1, "n": 0, "to": OLD_ORDER}
        return [insert("orders", id=made, n=0, to=None), update("lines", line, to=pointed_at)]

    assert kind(rows(11, 11), rows(12, 12)) is None
    assert kind(rows(11, 11), rows(12, 11)) == "wrong_value"


ONE, TWO = ({"id": key, "n": 0, "to": None} for key in (1, 2))
RIGHT = [update("orders", ONE, n=5), insert("lines", id=9, n=5, to=1)]


@pytest.mark.parametrize(
    ("actual", "expected_kind", "first_diff"),
    [
        ([], "no_write", "orders[id=1].n: expected 5, got 0"),
        (
            [update("orders", TWO, n=5), RIGHT[1]],
            "wrong_record",
            "orders[id=1].n: expected 5, got 0",
        ),
        (
            [RIGHT[0], insert("lines", id=9, n=5, to=2)],
            "wrong_record",
            "lines[new row].to: expected 1, got 2",
        ),
        (
            [*RIGHT, insert("lines", id=10, n=5, to=1)],
            "extra_write",
            "lines: unexpected row (n=5, to=1)",
        ),
        (
            [*RIGHT, delete("orders", **TWO)],
            "extra_write",
            "orders: missing row (id=2, n=0, to=null)",
        ),
        (RIGHT[:1], "partial", "lines: missing row (n=5, to=1)"),
        (
            [update("orders", ONE, n=6), RIGHT[1]],
            "wrong_value",
            "orders[id=1].n: expected 5, got 6",
        ),
        (
            [update("orders", ONE, n=5, to=2), RIGHT[1]],
            "wrong_value",
            "orders[id=1].to: expected null, got 2",
        ),
    ],
)
def test_a_failure_has_the_first_kind_that_fits(actual, expected_kind, first_diff):
    diffs, found = compare_changes(RIGHT, actual, SCHEMA, IGNORED)
    assert (found, str(diffs[0])) == (expected_kind, first_diff)


def test_old_rows_that_differ_only_in_an_ignored_key_are_still_different_records():
    assert kind([delete("orders", **ONE)], [delete("orders", **TWO)]) == "wrong_record"


def test_a_new_row_may_take_the_ignored_key_of_one_just_deleted():
    replaced = [delete("lines", **ONE), insert("lines", id=2, n=7, to=None)]
    assert kind(replaced, [update("lines", ONE, n=7)]) is None
    assert kind(replaced, [update("lines", ONE, n=8)]) is not None


def test_a_row_with_no_key_that_is_written_again_is_unchanged():
    gone = delete("tags", tag="vip", at="Monday")
    assert kind([], [gone, insert("tags", tag="vip", at="Friday")]) is None
    assert kind([], [gone, insert("tags", tag="new", at="Friday")]) == "extra_write"
    assert kind([gone], [gone, gone]) == "extra_write"


def test_a_dropped_column_is_a_change():
    dropped = Change("orders", ONE, {"id": 1, "to": None}, {"id": 1})
    assert kind([], [dropped]) == "extra_write"
    assert kind([update("orders", ONE, n=5)], [dropped]) == "wrong_value"


@pytest.mark.parametrize(
    ("column", "expected", "actual", "same"),
    [
        ("price", 33, 33.0, True),
        ("price", 0.3, 0.1 + 0.2, True),
        ("price", 0.3, 0.30000001, False),
        ("price", 2**53, 2**53 + 1, False),
        ("price", 0.1, 1000000.1 - 1000000, True),
        ("price", 0, 0.3 - 0.1 - 0.2, True),
        ("price", 1 / 3, 100 + 1 / 3 - 100, True),
        ("price", 3e-12, 1e-12 * 3, True),
        ("price", 0.1234567891, 0.1234567891 + 2e-17, True),
        ("price", 0.1234567891, 0.1234567894, False),
        ("price", 0, 4e-10, False),
        ("price", 0, 1e-10 / 3, False),
        ("price", 1, 1.000000000001, False),
        ("price", 1000, 1000.0000000004, False),
        ("price", 1234567890123.45, 1234567890123.46, False),
        ("price", 1234.567890123456, {"$number": "1234.567890123456"}, True),
        ("price", 1234.567890123457, {"$number": "1234.567890123456"}, False),
        ("price", 2**53 + 1, float(2**53), False),
        ("price", 1, True, False),
        ("price", 0, None, False),
        ("price", 33, "33", False),
        ("body", {"a": [1, 2], "b": None}, '{"b": null, "a": [1.0, 2]}', True),
        ("body", [1, 2], "[2, 1]", False),
        ("body", [True], "[1]", False),
        ("body", None, "null", False),
        ("body", '"a"', "a", False),
        ("body", {"a": 1}, '"{\\"a\\": 1}"', False),
        ("body", [5], '[{"$number": "5"}]', False),
        ("body", "[1.00000000000000000001]", "[1]", False),
        ("body", "[1]", "[1e999999999]", False),
        ("body", "[NaN]", "[ NaN ]", True),
        ("body", "{}", '{"$blob": "not hex"}', False),
    ],
)
def test_values_compare_by_what_they_mean(column, expected, actual, same):
    wanted, made = ([insert("docs", id=1, **{column: cell})] for cell in (expected, actual))
    assert (kind(wanted, made) is None) == same
