"""Matchers, from YAML to verdict, and differences inside JSON."""

import json

import pytest
from support.suites import write_suite

import everyrun
from everyrun.grading import read_matchers
from everyrun.grading.matchers import cell_matches
from everyrun.records import Change, Diff, InputError
from everyrun.report.views.trial import diff_rows
from everyrun.suites import load_suite

SCHEMA = """
    CREATE TABLE t (id INTEGER PRIMARY KEY, n NUMERIC, s TEXT, j JSON);
    INSERT INTO t VALUES (1, 0.1, 'old', '{"n": 5, "cards": []}'), (2, 7, NULL, NULL);
"""
TOOLS = '''
    from everyrun import tool

    @tool
    def write(db, sql: str, cards: list[str] = [], cents: int = 0):
        """Write."""
        db.execute(sql)
'''
BACKENDS = {"sqlite": {}, "postgres": {"type": "postgres", "url": "${POSTGRES_URL}"}}


def suite_of(folder, tasks, backend="sqlite"):
    suite = {"backend": BACKENDS[backend] | {"setup": "schema.sql"}, "tools": "tools.py"}
    tasks = [{"id": f"t{n}", "request": "Go.", **task} for n, task in enumerate(tasks)]
    text = json.dumps(suite | {"tasks": tasks})
    return write_suite(folder, suite_yaml=text, schema_sql=SCHEMA, tools_py=TOOLS)


def task(sql, /, *changes, arguments=(), **expect):
    call = {"write": {"sql": sql, **dict(arguments)}}
    return {"solution": [call], "expect": {"changes": list(changes) or "any", **expect}}


def update(where=1, **cells):
    return {"update": "t", "where": {"id": where}, "set": cells}


def insert(**cells):
    return {"insert": "t", "row": cells}


ANY = {"$any": True}
CARDS = """UPDATE t SET j = '{"n": 6, "cards": ["g2", "g1"]}' WHERE id = 1"""
TWO_ROWS = "INSERT INTO t (id, n) VALUES (3, 1), (4, 5)"
PAID = {"cards": ["2", "1"], "cents": 900}
CASES = [
    (task("UPDATE t SET n = n + 0.2", update({"$any": [1, 2]}, n={"$add": 0.2})), None),
    (
        task("UPDATE t SET n = 9 WHERE id = 2", update(2, n={"$add": 1})),
        "t[id=2].n: expected 8, got 9",
    ),
    (task("UPDATE t SET n = 9 WHERE id = 2", *[update(2, n={"$add": 1})] * 2), None),
    (task(CARDS, update(j={"n": {"$add": 1}, "cards": {"$unordered": ["g1", "g2"]}})), None),
    (
        task(CARDS, update(j={"n": ANY, "cards": {"$unordered": ["g1", "g1"]}})),
        't[id=1].j.cards: expected {"$unordered": ["g1", "g1"]}, got ["g2", "g1"]',
    ),
    (
        task(CARDS, update(j={"n": 6, "cards": ["g2", "g3"]})),
        't[id=1].j.cards[1]: expected "g3", got "g1"',
    ),
    (task("UPDATE t SET n = 2 WHERE id = 1", update(n=2, s=ANY)), None),
    (task("UPDATE t SET s = 'new' WHERE id = 1", update(s=ANY)), None),
    (task("SELECT 1", update(s=ANY)), 't[id=1].s: expected {"$any": true}, got "old"'),
    (
        task("UPDATE t SET s = 'new', n = 3 WHERE id = 1", update(s=ANY)),
        "t[id=1].n: expected 0.1, got 3",
    ),
    (task("DELETE FROM t WHERE id = 2", update(2, n={"$between": [8, 9]})), "t: missing row"),
    (
        task(
            TWO_ROWS, insert(id=ANY, n={"$between": [1, 5]}), insert(id=ANY, n={"$between": [0, 2]})
        ),
        None,
    ),
    (
        task(TWO_ROWS, *[insert(n={"$between": [0, 2]})] * 2),
        't[id=4].n: expected {"$between": [0, 2]}, got 5',
    ),
    (task(TWO_ROWS, insert(n=ANY)), "t: unexpected row"),
    (
        task(
            TWO_ROWS,
            sql={"query": "SELECT n FROM t WHERE id > 2", "rows": [{"$between": [1, 5]}, 1]},
        ),
        None,
    ),
    (task(TWO_ROWS, sql={"query": "SELECT n FROM t WHERE id > 2", "rows": [ANY]}), "SELECT n"),
    (task("SELECT 1", arguments=PAID, calls={"write": {"cards": {"$unordered": [1, 2]}}}), None),
    (
        task("SELECT 1", arguments=PAID, calls={"write": {"cents": {"$between": [1, 500]}}}),
        'never called write({"cents": {"$between": [1, 500]}})',
    ),
    (
        task(
            "SELECT 1", arguments=PAID, never_calls={"write": {"cents": {"$between": [501, None]}}}
        ),
        "called write",
    ),
    (task("SELECT 1", arguments=PAID, never_calls={"write": {"cards": {"$contains": 3}}}), None),
]


@pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_matchers_decide_rows_queries_and_calls(tmp_path, request, backend):
    if backend == "postgres":
        request.getfixturevalue("role")
    folder = suite_of(tmp_path, [each for each, _ in CASES], backend)

    tasks = everyrun.run(folder, agent="reference", trials=1).summary.by_task

    found = [
        (each.passed, each.problem and each.problem[: len(problem or each.problem)])
        for each, (_, problem) in zip(tasks, CASES, strict=True)
    ]
    assert found == [(int(problem is None), problem) for _, problem in CASES]


@pytest.mark.parametrize(
    ("wanted", "kind", "right", "wrong"),
    [
        ({"$any": "not-null"}, "text", [""], [None]),
        ({"$any": [12, "b"]}, "text", ["12", "b"], ["B", None]),
        ({"$between": [0.1, 0.3]}, "number", [0.1, 0.1 + 0.2], [0.31, None, True]),
        ({"$between": [1, 2]}, "json_text", ["1.5"], ['"1.5"', "true"]),
        (
            {"$between": ["2026-03-01", "2026-03-16"]},
            "text",
            ["2026-03-01", "2026-03-16 23:00:00", "2026-03-17T00:30:00+01:00"],
            ["2026-03-17", "soon", 5],
        ),
        ({"$contains": "g1"}, "text", ["Card G1.", '["g1"]'], ["g2", '["g10"]', None]),
        ({"$contains": 25}, "text", ["RF-25.", "£25.00"], ["1250", "1.25", "25.5", "250"]),
        ({"$contains": 2.5}, "text", ["£2.50"], ["12.5", "2.55"]),
        ({"$contains": {"a": 1}}, "json", [{"a": 1, "b": 2}, [{"a": 1}]], [{"a": True}, {}]),
        ({"$matches": r"RF-\d+"}, "text", ["RF-12"], ["xRF-12", "RF-12\n", None]),
        ({"$matches": "^RF-"}, "text", ["RF-12"], ["xRF-12"]),
        ({"$unordered": [1, ANY]}, "json", [[2, 1], [1, 1]], [[1], [2, 2], [1, 2, 3], "12"]),
        ({"a": ANY}, "json", [{"a": None}], [{}, {"a": 1, "b": 2}]),
        (
            [{"$ref": "x"}, {"$json": ANY}, ANY],
            "json",
            [[{"$ref": "x"}, ANY, 1]],
            [[{"$ref": "x"}, 1, 1]],
        ),
    ],
)
def test_what_each_matcher_accepts(wanted, kind, right, wrong):
    matcher = read_matchers(wanted)

    assert [cell for cell in right + wrong if cell_matches(matcher, cell, kind)] == right


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (update(j={"cards": {"$unorderd": []}}), 'Did you mean "$unordered"?'),
        (update(n={"$ANY": True}), 'Did you mean "$any"?'),
        (update(n={"$between": [5, 1]}), "the lower first"),
        (update(s={"$matches": "("}), "not valid"),
        (update(s={"$contains": ""}), "$contains takes"),
        (update(s={"$contains": "a", "$matches": "b"}), "a matcher has one key"),
        (insert(n={"$add": 1}), "only in `set`"),
    ],
)
def test_a_wrong_matcher_is_refused_on_loading(tmp_path, change, message):
    with pytest.raises(InputError, match=r"suite\.yaml:1: ") as raised:
        load_suite(suite_of(tmp_path, [task("", change)]))

    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [(update(n={"$between": [0, 1]}), "does nothing"), (update(s={"$add": 1}), 'finds "old"')],
)
def test_a_matcher_that_cannot_test_the_agent_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        everyrun.run(suite_of(tmp_path, [task("", change)]), agent="noop")


def test_a_difference_inside_json_is_shown_by_its_path():
    one = {"flights": [{"date": "05-01"}, {"date": "05-02"}], "bags": [1, 2], "a b": 1}
    other = {"flights": [{"date": "05-01"}, {"date": "05-03"}], "bags": [0, 1, 2], "a b": True}
    diff = Diff("trips", {"id": 1}, "reservation", json.dumps(one), json.dumps(other))
    change = Change("trips", {"r": one}, {"r": one | {"flights": one["flights"][:1]}}, {"id": 1})

    assert [row[2:] for row in diff_rows([diff])] == [
        ("reservation.flights[1].date", '"05-02"', '"05-03"'),
        ("reservation.bags[0]", "nothing", "0"),
        ('reservation["a b"]', "1", "true"),
    ]
    assert str(diff).startswith('trips[id=1].reservation.flights[1].date: expected "05-02", got')
    assert str(change) == 'update trips[id=1]: r.flights[1] {"date": "05-02"} → nothing'


def test_texts_that_differ_only_in_spacing_are_shown_as_texts():
    assert str(Diff("t", {"id": 1}, "s", "[1, 2]", "[1,2]")).endswith('"[1, 2]", got "[1,2]"')
