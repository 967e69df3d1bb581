import shutil
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from support.suites import cli, write_suite

from everyrun.backends.python import read_snapshot

INBOX = Path(__file__).parents[2] / "examples" / "inbox"

SHARED = """
    import time

    STORE = {}

    def reset(folder):
        STORE.update(tickets=[{"id": 1, "zip": "12345", "tags": []}], notes=[])
        return STORE

    def snapshot(db):
        time.sleep(0.001)
        return db
"""
TOOLS = '''
    from everyrun import tool

    @tool
    def tag(db, label: str):
        """Tag the ticket."""
        db["tickets"][0]["tags"].append(label)
        db["notes"].append({"id": id(label), "text": label})
'''
TASKS = """
    - id: tag
      request: Tag it as late.
      solution: [{tag: {label: late}}]
      expect:
        changes:
          - {update: tickets, where: {zip: 12345}, set: {tags: [late]}}
          - {insert: notes, row: {text: late}}
"""
HOOKS = "reset: system.py:reset, snapshot: system.py:snapshot"
NOTES = "tables: {notes: {columns: [text]}}"


def run(folder, backend=f"{HOOKS}, {NOTES}", system=SHARED, tasks=TASKS):
    suite = f"backend: {{type: python, {backend}}}\ntools: [tools.py]\ntasks: [tasks.yaml]"
    write_suite(folder, suite_yaml=suite, system_py=system, tools_py=TOOLS, tasks_yaml=tasks)
    return cli("run", folder, "--agent", "reference", "-n", 8, "--json")


@pytest.mark.slow
def test_the_inbox_example_passes_its_solutions_and_fails_doing_nothing():
    for agent, passed in (("reference", 4), ("noop", 0)):
        trials = cli("run", INBOX, "--agent", agent, "-n", 2, "--json").json["trials"]
        assert (trials["passed"], trials["failed"]) == (passed, 4 - passed)


@pytest.mark.slow
def test_regrade_rebuilds_the_end_state_with_write(tmp_path):
    folder = shutil.copytree(INBOX, tmp_path / "inbox")
    cli("run", folder, "--agent", "reference", "-n", 1, "--task", "file-*")
    (folder / "checks.py").write_text("def filed(db): return len(db.get_folder('invoices')) == 2")
    tasks = (folder / "tasks.yaml").read_text()
    checked = tasks.replace("  expect:\n", "  expect:\n    check: checks.py:filed\n", 1)
    (folder / "tasks.yaml").write_text(checked)
    assert cli("regrade", "latest", "--json").json["trials"]["passed"] == 1


@pytest.mark.slow
def test_trials_take_turns_on_a_system_that_there_is_only_one_of(tmp_path):
    tasks = "".join(TASKS.replace("id: tag", f"id: tag-{number}") for number in range(3))
    assert run(tmp_path, tasks=tasks).json["trials"]["passed"] == 24


def test_a_reset_that_leaves_something_behind_is_never_scored(tmp_path):
    leaky = SHARED.replace("notes=[]", "notes=STORE.get('notes', [])")
    trials = run(tmp_path, system=leaky).json["trials"]
    assert (trials["passed"], trials["failed"]) == (1, 0)
    assert "did not give the same start state twice" in cli("show", "latest", "tag", 1).out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"backend": "reset: system.py:reset"}, '"snapshot" is missing'),
        ({"backend": f"{HOOKS}, url: x"}, '"url" is for `type: postgres`'),
        ({"backend": HOOKS}, "list it in `backend.tables.notes.columns`"),
        ({"backend": f"{HOOKS}, tables: {{note: {{}}}}"}, 'Did you mean "notes"?'),
        ({"backend": f"{HOOKS}, tables: {{tickets: {{key: no}}}}"}, 'has the key "no"'),
        ({"system": SHARED.replace("(folder)", "()")}, "a plain function: def reset(folder)"),
        ({"system": SHARED.replace("return STORE", "1 / 0")}, "reset raised ZeroDivisionError"),
        ({"system": SHARED.replace("return db", "return []")}, "a list of records for each table"),
        ({"system": SHARED.replace("[])", "[{'id': 1}] * 2)")}, 'two records of "notes" with id=1'),
        ({"tasks": TASKS + "      given: {tickets: [{id: 2}]}"}, "Add `write: file.py:function`"),
    ],
)
def test_a_mistake_is_named_before_any_trial(tmp_path, change, message):
    result = run(tmp_path, **change)
    assert result.status == 2
    assert message in result.err


def test_records_may_be_objects_with_any_usual_value():
    @dataclass
    class Event:
        day: date
        guests: list

    records = [Event(date(2026, 3, 16), ["Ana"]), {"price": Decimal("1.50"), "rooms": {2, 1}}]
    assert read_snapshot({"events": iter(records)}) == {
        "events": [{"day": "2026-03-16", "guests": ["Ana"]}, {"price": 1.5, "rooms": [1, 2]}]
    }


@pytest.mark.parametrize("damage", ["del db['notes']", "db['drafts'] = []"])
def test_a_table_that_comes_or_goes_is_a_change_to_the_schema(tmp_path, damage):
    (tmp_path / "system.py").write_text(
        "from everyrun import tool\n"
        "def reset(folder): return {'notes': []}\n"
        "def snapshot(db): return db\n"
        f"@tool\ndef act(db):\n    'Act.'\n    {damage}\n"
    )
    (tmp_path / "suite.yaml").write_text(
        "backend: {type: python, reset: 'system.py:reset', snapshot: 'system.py:snapshot'}\n"
        "tools: [system.py]\n"
        "tasks: [{id: t, request: Go., solution: [act], expect: {changes: []}}]"
    )
    assert "schema: " in cli("run", tmp_path, "--agent", "reference", "-n", 1).out
