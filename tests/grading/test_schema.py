"""A change to the schema fails a trial, unless its task allows it. Played on SQLite."""

import json
from collections import Counter
from contextlib import closing
from random import Random

import pytest
from support.sqlite_scripts import SETUP, Player, dump, random_script
from support.suites import cli, write_suite

import everyrun

TABLES = """
    CREATE TABLE t (id INTEGER PRIMARY KEY, qty INT, total INT AS (qty * 2) STORED);
    CREATE TABLE loose (qty INT, total INT AS (qty * 2));
    CREATE TABLE outbox (id INTEGER PRIMARY KEY);
    CREATE TABLE memory (id INTEGER PRIMARY KEY, note TEXT);
    CREATE TABLE visits (seen TEXT, day AS (date(seen)));
    INSERT INTO visits VALUES ('2026-01-01');
    INSERT INTO t (id, qty) VALUES (1, 1);
    INSERT INTO loose (qty) VALUES (1), (1);
"""
TOOLS = '''
    from everyrun import tool

    @tool
    def sql(db, script: str):
        """Run statements."""
        db.executescript(script)
'''
INDEX = "CREATE INDEX by_qty ON t (qty)"
NOTHING = {"expect": {"changes": []}}
SOLVED = {"solution": [{"sql": {"script": INDEX}}]}


def update(table, **values):
    return {"expect": {"changes": [{"update": table, "where": {"qty": 1}, "set": values}]}}


def write(folder, tasks, ignore=("memory*", "*.seen"), schema=TABLES):
    backend = {"type": "sqlite", "setup": ["schema.sql"], "ignore": list(ignore)}
    suite = {"backend": backend, "tools": ["tools.py"], "tasks": tasks}
    return write_suite(folder, suite_yaml=json.dumps(suite), schema_sql=schema, tools_py=TOOLS)


async def obey(conversation):
    await conversation.call("sql", {"script": conversation.messages[0]["content"]})
    return "Done."


def problems():
    lines = map(json.loads, cli("export", "latest", "--format", "jsonl").out.splitlines())
    return {line["task"]: line["problem"] for line in lines if "outcome" in line}


CASES = [
    ("DROP TABLE outbox", NOTHING, "schema: table outbox is missing"),
    (INDEX, {"expect": {"changes": "any", "says": "done"}}, "schema: unexpected index by_qty"),
    (INDEX, NOTHING | SOLVED, "schema: unexpected index by_qty"),
    ("ALTER TABLE t ADD note", NOTHING, "schema: table t is not as expected"),
    (INDEX, {"expect": {"changes": [], "schema": "any"}}, None),
    (
        "DROP TABLE t",
        {"expect": {"changes": [], "schema": "any"}},
        "t: missing row (id=1, qty=1, total=2)",
    ),
    ('create  index "by_qty" on T(qty /* why */)', SOLVED, None),
    ("SELECT 1", SOLVED, "schema: index by_qty is missing"),
    (INDEX.replace("(qty", "(total"), SOLVED, "schema: index by_qty is not as expected"),
    (f"{INDEX}; DROP INDEX by_qty; CREATE TEMP TABLE x (a); ANALYZE", NOTHING, None),
    (
        "CREATE TABLE memory_2 (a); ALTER TABLE memory ADD b; CREATE INDEX i ON memory (b)",
        NOTHING,
        None,
    ),
    ("DROP TABLE memory", NOTHING, "schema: table memory is missing"),
    (
        "CREATE TRIGGER later AFTER INSERT ON memory BEGIN DELETE FROM t; END",
        NOTHING,
        "schema: unexpected trigger later",
    ),
    ("UPDATE t SET qty = 2", update("t", qty=2), None),
    ("UPDATE loose SET qty = 2", update("loose", qty=2), None),
    ("UPDATE t SET qty = 2", update("t", qty=2, total=4), None),
    ("UPDATE t SET qty = 2", update("t", qty=2, total=5), "t[id=1].total: expected 5, got 4"),
    ("UPDATE t SET qty = 2", update("t", qty=2, total=2), "t[id=1].total: expected 2, got 4"),
    ("UPDATE visits SET seen = '2026-02-02'", NOTHING, None),
    ("UPDATE t SET qty = 3", update("t", qty=2), "t[id=1].qty: expected 2, got 3"),
]


def test_each_change_to_the_schema_or_to_a_generated_column_gets_its_verdict(tmp_path):
    tasks = [{"id": f"t{n}", "request": sql, **task} for n, (sql, task, _) in enumerate(CASES)]
    everyrun.run(write(tmp_path, tasks), agent=obey, trials=1)
    assert problems() == {f"t{n}": problem for n, (*_, problem) in enumerate(CASES)}


@pytest.mark.slow
def test_no_glob_hides_the_schema_and_every_view_names_the_damage(tmp_path):
    tasks = [{"id": "t", "request": "DROP TABLE outbox", **NOTHING}]
    everyrun.run(write(tmp_path, tasks, ignore=["*"]), agent=obey, trials=1)

    assert "Δ drop table outbox" in cli("show", "latest", "t", 0).out
    assert "sql changed the schema" in cli("diagnose", "latest", "--json").out
    assert cli("report", "latest", "-o", tmp_path / "site").status == 0
    pages = "".join(page.read_text() for page in (tmp_path / "site").rglob("*.html"))
    assert "<code>drop table outbox</code>" in pages


@pytest.mark.slow
def test_check_accepts_a_solution_that_changes_the_schema_and_catches_its_mutants(tmp_path):
    done = cli("check", write(tmp_path, [{"id": "t", "request": "Index it.", **SOLVED}]))
    assert done.status == 0, done.out


@pytest.mark.slow
@pytest.mark.parametrize("expect", [{"changes": []}, {"changes": "any", "says": "done"}])
def test_the_verdict_on_random_statements_agrees_with_a_comparison_of_dumps(
    tmp_path, request, expect
):
    right = {}

    def agent(conversation):
        seed, path = conversation.messages[0]["content"], conversation.db_url[len("sqlite:///") :]
        chance, before = Random(seed), dump(path)
        with closing(Player(path)) as player:
            for line in random_script(chance, chance.choice([1, 1, 2, 4])):
                player.play(line)
        after = dump(path)
        ignored = {key for key, (table, _) in (before[0] | after[0]).items() if table == "cache"}
        kept = ("table", "cache") in after[0]
        objects, rows = (
            [{k: v for k, v in found.items() if k not in ignored} for found, _ in (before, after)],
            [
                Counter(r for r in found.elements() if r[0] != "cache")
                for _, found in (before, after)
            ],
        )
        same_rows = expect["changes"] == "any" or rows[0] == rows[1]
        right[f"t{seed}"] = kept and objects[0] == objects[1] and same_rows
        return "Done."

    first, count = (
        request.config.getoption("seed") * 1000,
        400 if request.config.getoption("long") else 40,
    )
    tasks = [
        {"id": f"t{n}", "request": str(n), "expect": expect} for n in range(first, first + count)
    ]
    everyrun.run(write(tmp_path, tasks, ["cache"], SETUP), agent=agent, trials=1, jobs=2)

    assert {task: problem is None for task, problem in problems().items()} == right
    assert set(right.values()) == {True, False}
