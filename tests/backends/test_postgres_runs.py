"""Whole runs on PostgreSQL."""

import json
import os
import shutil
from pathlib import Path

import psycopg
import pytest
from support.published import LEDGER, needs_published
from support.suites import FILES, MORE_TASKS, cli, write_suite

import everyrun
from everyrun.grading.matching import canonical


def port(folder):
    """Turns a SQLite suite into the same suite on PostgreSQL."""
    edits = {
        "suite.yaml": [("type: sqlite", "type: postgres\n  url: ${POSTGRES_URL}")],
        "schema.sql": [("INTEGER PRIMARY KEY", "serial PRIMARY KEY")],
        "tools.py": [("?", "%s"), ("(NULL,", "(DEFAULT,")],
    }
    for name, pairs in edits.items():
        text = (folder / name).read_text()
        for old, new in pairs:
            text = text.replace(old, new)
        (folder / name).write_text(text)
    return folder


def trials():
    return list(map(json.loads, cli("export", "latest", "--format", "jsonl").out.splitlines()))


def verdicts(folder):
    assert cli("run", folder, "--agent", "flaky", "-n", 6).status == 0
    return {(t["task"], t["trial"]): (t["outcome"], t["failure_kind"]) for t in trials()}


@pytest.mark.parametrize("suite", ["bank", pytest.param("ledger", marks=needs_published)])
def test_sqlite_and_postgres_give_the_same_verdicts(role, tmp_path, suite):
    if suite == "bank":
        folder = write_suite(tmp_path / suite, tasks_yaml=MORE_TASKS)
    else:
        folder = shutil.copytree(LEDGER, tmp_path / suite, copy_function=shutil.copyfile)
    on_sqlite = verdicts(folder)
    assert {outcome for outcome, _ in on_sqlite.values()} == {"passed", "failed"}
    assert verdicts(port(folder)) == on_sqlite


def test_many_trials_see_nothing_of_each_other(role, tmp_path):
    tasks = """
        - id: sign
          request: Sign the book.
          expect:
            changes: [{insert: book, row: {id: 1}}]
            says: [alone]
    """
    schema = "CREATE TABLE book (id serial PRIMARY KEY, trial text)"
    suite = FILES["suite.yaml"].replace("ignore: [payments.id]", "")
    folder = port(write_suite(tmp_path, suite_yaml=suite, schema_sql=schema, tasks_yaml=tasks))

    def agent(conversation):
        with psycopg.connect(conversation.db_url, autocommit=True) as db:
            db.execute("INSERT INTO book (trial) VALUES (%s)", (conversation.trial_id,))
            signed = db.execute("SELECT trial FROM book").fetchall()
        return "alone" if signed == [(conversation.trial_id,)] else "in company"

    everyrun.run(folder, agent=agent, trials=40, jobs=64)
    assert [trial["outcome"] for trial in trials()] == ["passed"] * 40
    assert role.databases() == []


TYPES = {
    "suite_yaml": """
        backend:
          type: postgres
          url: ${POSTGRES_URL}
          setup: [schema.sql]
          ignore: [billing.invoices.id, lines.id, audit_log, checkpoint*]
        tools: [tools.py]
        tasks: [tasks.yaml]
    """,
    "schema_sql": """
        CREATE SCHEMA billing;
        CREATE TYPE billing.state AS ENUM ('open', 'paid');
        CREATE DOMAIN amount AS numeric(30, 2) CHECK (VALUE >= 0);
        CREATE TABLE billing.invoices (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer uuid, total amount,
            due timestamptz, final boolean, tags text[], moments timestamptz[], data jsonb,
            state billing.state, term interval, seal bytea, rate real, code char(4),
            twice numeric GENERATED ALWAYS AS (total * 2) STORED);
        CREATE TABLE lines (
            id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
            invoice bigint REFERENCES billing.invoices, "100% ""odd"" name" text);
        CREATE TABLE audit_log (at timestamptz DEFAULT now());
    """,
    "tools_py": '''
        from everyrun import tool

        @tool
        def bill(db, total: str, due: str):
            """Write an invoice."""
            db.execute("SET timezone = 'Asia/Tokyo'; SET intervalstyle = iso_8601")
            db.execute(
                """INSERT INTO billing.invoices VALUES (DEFAULT,
                'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', %s, %s, true, '{a,b}', '{2026-01-01 09:00}',
                '{"b": [1.50], "a": null}', 'open', '720 hours', '\\\\xff00', 0.1, 'AB')""",
                (total, due),
            )
            db.execute("INSERT INTO lines VALUES (DEFAULT, lastval(), 'x')")
            db.execute("INSERT INTO audit_log DEFAULT VALUES")
            db.execute("CREATE TABLE checkpoints AS SELECT random()")
    ''',
    "tasks_yaml": """
        - id: bill
          request: Bill them.
          expect:
            changes:
              - insert: billing.invoices
                row:
                  id: A
                  customer: A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11
                  total: 12345678901234567890.10
                  due: 2026-03-16T12:00:00+02:00
                  final: yes
                  tags: [a, b]
                  moments: [2026-01-01T00:00:00Z]
                  data: {a: null, b: [1.5]}
                  state: open
                  term: PT720H
                  seal: '\\xFF00'
                  rate: 0.1
                  code: AB
              - {insert: lines, row: {invoice: A, '100% "odd" name': x}}
            sql:
              query: SELECT due, final, customer FROM billing.invoices WHERE state::text LIKE 'o%'
              rows: [["2026-03-16T13:00:00+03:00", true, a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11]]
    """,
}


@pytest.mark.parametrize(
    ("total", "due", "outcome"),
    [
        ("12345678901234567890.1", "2026-03-16 05:00-05", "passed"),
        ("12345678901234567890.11", "2026-03-16 05:00-05", "failed"),
        ("12345678901234567890.1", "2026-03-16 12:00Z", "failed"),
    ],
)
def test_values_compare_by_what_they_mean_and_regrade_alike(role, tmp_path, total, due, outcome):
    def agent(conversation):
        conversation.call_sync("bill", {"total": total, "due": due})
        return conversation.db_url

    everyrun.run(write_suite(tmp_path, **TYPES), agent=agent, trials=1)
    assert [trial["outcome"] for trial in trials()] == [outcome]
    assert cli("regrade", "latest").status == 0
    assert [trial["outcome"] for trial in trials()] == [outcome]
    assert role.password not in json.dumps(trials())
    for file in Path(os.environ["EVERYRUN_STORE"]).rglob("*.*"):
        assert role.password.encode() not in file.read_bytes()


def test_an_expected_value_that_its_column_cannot_hold_is_bad_input(role, tmp_path):
    tasks = TYPES["tasks_yaml"].replace("final: yes", "final: maybe")
    result = cli("run", write_suite(tmp_path, **TYPES | {"tasks_yaml": tasks}), "--agent", "noop")
    assert result.status == 2
    assert '"maybe" does not fit billing.invoices.final' in result.err


def test_a_hung_statement_errors_its_trial_and_leaves_no_database(role, tmp_path):
    tools = '''
        from everyrun import tool

        @tool
        def pay(db, payer: int, payee: int, cents: int):
            """Never returns."""
            db.execute("SELECT pg_sleep(600)")
    '''
    tasks = FILES["tasks.yaml"] + "        changes: []"
    folder = port(write_suite(tmp_path, tools_py=tools, tasks_yaml=tasks))
    everyrun.run(folder, agent="reference", trials=1, tool_timeout=0.2)
    assert [trial["outcome"] for trial in trials()] == ["errored"]
    assert role.databases() == []


def test_a_numeric_is_compared_to_its_last_digit(copy, start):
    database = copy("CREATE TABLE t (n numeric); INSERT INTO t VALUES (0.000000000001000)")
    table = start("CREATE TABLE t (n numeric)").schema["t"]
    (stored,) = database.rows("t", {})
    assert canonical(stored) == canonical(table.fit({"n": "0.000000000001"}))
    assert canonical(stored) != canonical(table.fit({"n": "0.000000000002"}))


def test_a_suite_that_asks_for_reuse_gets_a_fresh_copy_every_time(role, tmp_path):
    suite = FILES["suite.yaml"].replace("ignore:", "reuse: true\n          ignore:")
    folder, copies = port(write_suite(tmp_path, suite_yaml=suite)), set()

    def agent(conversation):
        with psycopg.connect(conversation.db_url) as db:
            copies.update(db.execute("SELECT oid FROM pg_database WHERE datname = current_catalog"))
        return ""

    everyrun.run(folder, agent=agent, trials=4, jobs=1)

    assert len(copies) == 4


SQL_TOOL = {
    "suite_yaml": """
        backend: {type: postgres, url: "${POSTGRES_URL}", setup: [schema.sql]}
        tools: [tools.py]
        tasks: [tasks.yaml]
    """,
    "tools_py": '''
        from everyrun import tool

        @tool
        def sql(db, statement: str):
            """Run a statement."""
            db.execute(statement)
            return "ok"
    ''',
}


def test_a_retry_after_a_fault_finds_the_same_row_first_and_draws_the_same_number(role, tmp_path):
    schema = """
        CREATE SEQUENCE inv; CREATE TABLE jobs (id int PRIMARY KEY, invoice text);
        INSERT INTO jobs VALUES (1), (2)"""
    tasks = """
        - id: next
          request: >
            UPDATE jobs SET invoice = 'INV-' || nextval('inv')
            WHERE id = (SELECT id FROM jobs LIMIT 1)
          solution: [sql: {statement: UPDATE jobs SET invoice = 'INV-1' WHERE id = 1}]
    """

    def agent(conversation):
        statement = {"statement": conversation.messages[0]["content"]}
        conversation.call_sync("sql", {"statement": "SELECT 1"})
        while conversation.call_sync("sql", statement) != "ok":
            pass
        return "Done."

    folder = write_suite(tmp_path, **SQL_TOOL, schema_sql=schema, tasks_yaml=tasks)
    everyrun.run(folder, agent=agent, trials=1, faults=["error"])
    assert [trial["outcome"] for trial in trials()] == ["passed"] * 2
    assert [step.get("fault") for trial in trials() for step in trial["steps"]].count("error") == 1


def test_no_gate_rests_on_a_trial_that_may_have_changed_the_server(role, tmp_path):
    def agent(conversation):
        with psycopg.connect(conversation.db_url, autocommit=True) as db:
            db.execute(f"CREATE DATABASE {role.name}_made")
        role.admin("SELECT 'someone else is active too'")
        return "Done."

    tasks = "[{id: rest, request: Change nothing., expect: {changes: []}}]"
    folder = write_suite(tmp_path, **SQL_TOOL, schema_sql="CREATE TABLE t ()", tasks_yaml=tasks)
    summary = everyrun.run(folder, agent=agent, trials=1, require=["pass@1>=1"]).summary
    assert (summary.uncertain, summary.gates[0].status) == (1, "incomplete")


def test_a_full_disk_under_the_agents_own_connection_stops_the_run(role, tmp_path):
    schema = """
        CREATE FUNCTION no_room() RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TABLE t (n int DEFAULT no_room())"""
    tasks = "[{id: add, request: Add one., expect: {changes: [{insert: t, row: {n: 1}}]}}]"
    agent = """
        import psycopg

        def agent(conversation):
            with psycopg.connect(conversation.db_url) as db:
                db.execute("INSERT INTO t DEFAULT VALUES")
    """
    folder = write_suite(tmp_path, **SQL_TOOL, schema_sql=schema, tasks_yaml=tasks, agent_py=agent)
    done = cli("run", folder, "--agent", f"{folder}/agent.py:agent", "-n", 1, "--json")
    assert (done.status, done.json["trials"]["failed"]) == (3, 0)
    assert "disk is full" in done.err


def test_a_change_to_the_database_that_is_copied_is_noticed(role, tmp_path):
    source = role.create_database(f"{role.name}_shop", "CREATE TABLE t AS SELECT 1 AS n")
    suite = SQL_TOOL["suite_yaml"].replace("schema.sql", f'copy_of: "{source}"')
    tasks = "[{id: idle, request: Wait., expect: {changes: []}}]"
    folder = write_suite(tmp_path, **SQL_TOOL | {"suite_yaml": suite}, tasks_yaml=tasks)
    gate = "--require", "pass@1>=0", "--stop-early"
    cli("run", folder, "--agent", "noop", "-n", 3, "-j", 1, *gate)
    first = trials()[0]["run"]
    assert cli("regrade", first).status == 0
    with psycopg.connect(source) as db:
        db.execute("UPDATE t SET n = 2")
    for command in ("regrade", "resume"):
        refused = cli(command, first)
        assert (refused.status, "copies has changed" in refused.err) == (2, True)
