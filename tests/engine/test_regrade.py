"""With unchanged checks, `regrade` gives every trial the verdict that it had."""

import itertools
import json
from random import Random

import pytest
from support.scripted import ScriptedServer
from support.suites import cli, write_suite

import everyrun

TOOLS = '''
    from everyrun import tool

    @tool
    def sql(db, statement: str):
        """Run a statement."""
        db.execute(statement)
'''
TABLES = """
    CREATE TABLE notes (id {key}, body TEXT, size INT GENERATED ALWAYS AS (length(body)) STORED);
    CREATE TABLE tags (name TEXT PRIMARY KEY, uses INT);
    CREATE TABLE log (line TEXT);
    INSERT INTO notes (body) VALUES ('apple'), ('pear');
    INSERT INTO tags VALUES ('b', 0), ('a', 0);
"""
SEARCH = """
    CREATE VIRTUAL TABLE search USING fts5(body, content='notes', content_rowid='id');
    INSERT INTO search (search) VALUES ('rebuild');
    CREATE TRIGGER added AFTER INSERT ON notes BEGIN
        INSERT INTO search (rowid, body) VALUES (new.id, new.body);
    END;
    CREATE TRIGGER edited AFTER UPDATE ON notes BEGIN
        INSERT INTO search (search, rowid, body) VALUES ('delete', old.id, old.body);
        INSERT INTO search (rowid, body) VALUES (new.id, new.body);
    END;
"""
BACKENDS = {
    "sqlite": (
        "type: sqlite",
        TABLES.format(key="INTEGER PRIMARY KEY") + SEARCH,
        "SELECT rowid FROM search WHERE search MATCH 'plum'",
    ),
    "postgres": (
        'type: postgres, url: "${POSTGRES_URL}"',
        TABLES.format(key="SERIAL PRIMARY KEY"),
        "SELECT id FROM notes WHERE body = 'plum'",
    ),
}
PLUM = "UPDATE notes SET body = 'plum' WHERE id = 1"
STATEMENTS = [
    "INSERT INTO notes (body) VALUES ('fig')",
    "UPDATE notes SET body = 'plum' WHERE id = 2",
    "UPDATE tags SET uses = uses + 1 WHERE name = 'b'",
    "DELETE FROM tags WHERE name = 'a'",
    "INSERT INTO log VALUES ('line')",
    "CREATE TABLE later AS SELECT id, body FROM notes",
    "CREATE INDEX by_uses ON tags (uses)",
    "ALTER TABLE tags ADD COLUMN colour TEXT DEFAULT 'red'",
    "ALTER TABLE tags DROP COLUMN uses",
    "DROP TABLE log",
    "DROP TABLE tags",
]
CHECKS = """
    def first_tag(db):
        return db.execute("SELECT * FROM tags").fetchall()[0][:2] == ("b", 0)
"""
TASKS = """
    - id: exact
      request: Go.
      solution: [sql: {{statement: "{plum}"}}]
    - id: read
      request: Go.
      expect:
        changes: any
        schema: any
        sql: {{query: "{query}", rows: [[1]]}}
        check: checks.py:first_tag
    - id: judged
      request: Go.
      expect: {{changes: any, schema: any, judge: [Was it polite?]}}
"""


def write(folder, backend):
    kind, schema, query = BACKENDS[backend]
    return write_suite(
        folder,
        suite_yaml=f"backend: {{{kind}, setup: [schema.sql], ignore: [log]}}\n"
        "tools: [tools.py]\ntasks: [tasks.yaml]",
        schema_sql=schema,
        tools_py=TOOLS,
        checks_py=CHECKS,
        tasks_yaml=TASKS.format(plum=PLUM, query=query),
    )


def random_agent(seed):
    numbers = itertools.count(seed * 1000)

    async def agent(conversation):
        chance = Random(next(numbers))
        statements = [PLUM, *chance.sample(STATEMENTS, chance.choice([0, 0, 1, 1, 2, 5]))]
        for statement in statements[chance.random() < 0.1 :]:
            await conversation.call("sql", {"statement": statement})
        if chance.random() < 0.1:
            raise RuntimeError("crashed")
        return "Done."

    return agent


def verdicts():
    lines = map(json.loads, cli("export", "latest", "--format", "jsonl").out.splitlines())
    return {
        (line["task"], line["variant"], line["trial"]): [
            line[name] for name in ("outcome", "failure_kind", "problem", "ended", "silent")
        ]
        for line in lines
        if "outcome" in line
    }


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_unchanged_checks_give_every_trial_its_old_verdict(tmp_path, request, backend):
    if backend == "postgres":
        request.getfixturevalue("role")
    chance = Random(0)
    trials = (12 if backend == "sqlite" else 3) * (8 if request.config.getoption("long") else 1)
    with ScriptedServer(lambda _: chance.choice(["yes", "no"])) as judge:
        everyrun.run(
            write(tmp_path, backend),
            agent=random_agent(request.config.getoption("seed")),
            trials=trials,
            jobs=1,
            faults=["error"],
            max_calls=4,
            judge_model=judge.model,
        )
        before, asked = verdicts(), len(judge.requests)
        assert {"passed", "failed"} == {outcome for outcome, *_ in before.values()}
        assert cli("regrade").status == 0
        assert (verdicts(), len(judge.requests)) == (before, asked)

        if backend == "sqlite":  # The same checks, reworded, so each runs on a rebuilt state.
            assert {"done", "crashed", "call_limit"} == {each[3] for each in before.values()}
            (tmp_path / "checks.py").write_text((tmp_path / "checks.py").read_text() + "\n")
            tasks = (tmp_path / "tasks.yaml").read_text()
            (tmp_path / "tasks.yaml").write_text(tasks.replace("SELECT rowid", "SELECT  rowid"))
            assert cli("regrade").status == 0
            assert verdicts() == before


def test_a_check_that_does_not_repeat_itself_keeps_its_result_and_the_run_says_so(tmp_path):
    flag = tmp_path / "flag"
    check = f"import os\ndef unflagged(db): return not os.path.exists({str(flag)!r})"
    tasks = "- {id: t, request: Go., expect: {changes: any, check: 'checks.py:unflagged'}}"
    cli("run", write_suite(tmp_path, checks_py=check, tasks_yaml=tasks), "--agent", "noop", "-n", 1)
    flag.touch()

    kept = cli("regrade", "--json").json
    assert (kept["trials"]["passed"], "--force" in kept["warnings"][-1]) == (1, True)
    assert cli("regrade", "--json", "--force").json["trials"]["failed"] == 1


def test_a_new_check_of_a_state_that_cannot_be_rebuilt_is_unknown(tmp_path):
    async def agent(conversation):
        for statement in (PLUM, "INSERT INTO search (search) VALUES ('delete-all')"):
            await conversation.call("sql", {"statement": statement})
        return "Done."

    everyrun.run(write(tmp_path, "sqlite"), agent=agent, trials=1, tasks="read")
    assert cli("regrade", "--json").json["trials"]["failed"] == 1
    tasks = (tmp_path / "tasks.yaml").read_text()
    (tmp_path / "tasks.yaml").write_text(tasks.replace("SELECT rowid", "SELECT  rowid"))
    assert cli("regrade", "--json").json["trials"]["errored"] == 1
