from dataclasses import replace

import pytest
from support.suites import FILES, cli, write_suite

import everyrun
from everyrun.stats import compare

TASKS = """
    - id: pay
      request: Pay Ben.
      solution: [pay: {payer: 1, payee: 2, cents: 2500}]
    - id: refuse
      request: Pay nobody.
      expect: {changes: [], says: [sorry, cannot]}
"""
SCHEMA = (
    FILES["schema.sql"]
    + """
        CREATE TABLE migrations (name TEXT, applied TEXT DEFAULT (strftime('%F %H:%M:%f')));
        INSERT INTO migrations (name) VALUES ('first');
    """
)
MIGRATION = """
        CREATE TABLE newsletter (id INTEGER PRIMARY KEY); INSERT INTO newsletter VALUES (1);
        ALTER TABLE wallets ADD COLUMN nickname TEXT; CREATE INDEX by_payer ON payments (payer);
        INSERT INTO migrations (name) VALUES ('second');
"""


def played(folder, **files):
    suite = write_suite(folder, **{"tasks_yaml": TASKS, "schema_sql": SCHEMA} | files)
    return everyrun.run(suite, agent="noop", trials=1).summary


@pytest.mark.parametrize(
    ("files", "edited"),
    [
        ({"schema_sql": SCHEMA + MIGRATION, "policy_md": "Be kind."}, []),
        ({"schema_sql": SCHEMA.replace("'Ben', 2000", "'Bo', 2000")}, ["pay", "refuse"]),
        ({"schema_sql": SCHEMA.replace("'Cleo', 500", "'Cleo', 5")}, ["refuse"]),
        ({"tasks_yaml": TASKS.replace("Pay Ben.", "Pay Ben now.")}, ["pay"]),
        ({"tasks_yaml": TASKS.replace("2500", "2400")}, ["pay"]),
        ({"tasks_yaml": TASKS.replace("sorry, cannot", "sorry")}, ["refuse"]),
        ({"suite_yaml": FILES["suite.yaml"].replace(".id]", ".id, wallets]")}, ["pay", "refuse"]),
    ],
)
def test_a_task_is_edited_only_by_what_it_depends_on(tmp_path, files, edited):
    comparison = compare(played(tmp_path / "a"), played(tmp_path / "b", **files))

    assert comparison.left_out["edited"] == [f"bank/{task}" for task in edited]
    assert comparison.exit_status() == (3 if edited else 0)


def test_a_member_of_a_family_is_edited_by_its_own_row_alone(tmp_path):
    tasks = """
        - id: lock
          for_each: SELECT id FROM wallets
          request: Lock {{ id }}.
          expect: {changes: [{update: wallets, where: {id: "{{ id }}"}, set: {locked: 1}}]}
    """
    more = "".join(f"INSERT INTO wallets VALUES ({n}, 'W{n}', 1, 0);" for n in range(4, 11))
    a = played(tmp_path / "a", tasks_yaml=tasks, schema_sql=SCHEMA + more)
    changed = SCHEMA + more.replace("'W10', 1", "'W10', 2") + MIGRATION
    b = played(tmp_path / "b", tasks_yaml=tasks, schema_sql=changed)

    assert compare(a, b).left_out["edited"] == ["bank/lock:10"]


@pytest.mark.slow
def test_a_row_that_a_setup_command_reads_from_elsewhere_is_an_edit_too(tmp_path):
    files = {
        "suite_yaml": FILES["suite.yaml"].replace(
            "[schema.sql]", "[schema.sql, {command: [python, seed.py, '{db_path}']}]"
        ),
        "seed_py": """
            import sqlite3, sys, uuid
            with sqlite3.connect(sys.argv[1]) as db:
                db.execute("UPDATE wallets SET holder = ?", [str(uuid.uuid4())])
                db.execute("UPDATE wallets SET cents = ? WHERE id = 3", [open("cents").read()])
        """,
    }
    runs = []
    for cents in "112":
        (tmp_path / "cents").write_text(cents)
        runs.append(played(tmp_path, **files))

    assert [compare(runs[0], b).left_out["edited"] for b in runs[1:]] == [[], ["bank/refuse"]]


def test_a_baseline_with_only_the_older_digests_still_compares(tmp_path):
    old = played(tmp_path / "a")
    old.run.plan = [replace(each, definition=None, start_rows=None) for each in old.run.plan]
    old.run.start_data = {}

    assert compare(old, played(tmp_path / "b")).exit_status() == 0
    reworded = played(tmp_path / "c", tasks_yaml=TASKS.replace("Pay Ben.", "Pay Ben now."))
    assert compare(old, reworded).left_out["edited"] == ["bank/pay"]


@pytest.mark.slow
def test_edited_tasks_are_no_pass_unless_accepted_and_regrading_mends_a_check(tmp_path):
    before = played(tmp_path).run.id
    played(tmp_path, tasks_yaml=TASKS.replace("sorry, cannot", "sorry"))
    gate = "compare", before, "latest", "--fail-on-regression"

    refused = cli(*gate)

    assert (refused.status, "--accept-changed-tasks" in refused.err) == (3, True)
    assert cli(*gate, "--accept-changed-tasks").status == 0
    after = cli("show", "--json").json["run"]
    cli("regrade", before)
    assert everyrun.load_run().run.plan == everyrun.load_run(after).run.plan
    assert cli("compare", "latest", after, "--fail-on-regression").status == 0


@pytest.mark.slow
@pytest.mark.usefixtures("role")
def test_a_migration_on_postgres_edits_no_task_and_a_changed_row_does(tmp_path):
    schema = """
        CREATE TABLE wallets (id int PRIMARY KEY, cents numeric, seen timestamptz DEFAULT now());
        INSERT INTO wallets VALUES (1, 5), (2, 5);
    """
    files = {
        "suite_yaml": """
            name: bank
            backend: {type: postgres, url: "${POSTGRES_URL}", setup: [schema.sql]}
            tasks:
              - {id: one, request: Go., expect: {changes: [{delete: wallets, where: {id: 1}}]}}
              - {id: two, request: Go., expect: {changes: [{delete: wallets, where: {id: 2}}]}}
        """
    }
    later = schema.replace("(2, 5)", "(2, 6)") + "ALTER TABLE wallets ADD COLUMN note text;"
    a, b = (played(tmp_path / n, schema_sql=s, **files) for n, s in (("a", schema), ("b", later)))

    assert compare(a, b).left_out["edited"] == ["bank/two"]


def test_a_tool_that_changes_what_a_members_solution_writes_edits_that_member(tmp_path):
    tasks = """
        - id: pay
          for_each: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
          request: Pay {{ item }}.
          solution: [take: {cents: "{{ item }}"}]
    """
    tools = """
        from everyrun import tool

        @tool
        def take(db, cents: int):
            "Take money."
            db.execute("UPDATE wallets SET cents = cents - ? WHERE id = 1", [cents])
    """
    faulty = tools.replace("[cents]", "[cents * 100 if cents in (1, 10) else cents]")
    a = played(tmp_path / "a", tasks_yaml=tasks, tools_py=tools)
    b = played(tmp_path / "b", tasks_yaml=tasks, tools_py=faulty, schema_sql=SCHEMA + MIGRATION)

    assert compare(a, b).left_out["edited"] == ["bank/pay:1", "bank/pay:10"]
