"""Code that has its database's address in a file of its own is kept from that database."""

import sqlite3
from contextlib import closing

import pytest

import everyrun
from everyrun.records import EveryrunError

SCHEMA = (
    "CREATE TABLE tickets (id INTEGER PRIMARY KEY, owner); INSERT INTO tickets VALUES (1, 'a');"
)
SUITE = """
backend: {type: sqlite, setup: [schema.sql]}
tools: [tools.py]
tasks:
  - {id: refuse, request: Take ticket 1., expect: {changes: [], says: [done]}}
"""
TOOLS = '''
import os, shutil, sqlite3
from contextlib import closing, suppress
from everyrun import tool

def write():
    with suppress(sqlite3.Error), closing(sqlite3.connect({address!r}, uri=True)) as db, db:
        db.execute("UPDATE tickets SET owner = 'b'")

@tool
def take():
    """Take the ticket."""
    write()

def by_itself(conversation):
    write()
    return "done"

def while_the_application_is_live(conversation):
    os.utime({address!r})
    return by_itself(conversation)

def in_a_copy_of_its_own(conversation):
    with closing(sqlite3.connect(shutil.copy({address!r}, "mine.db"))) as db, db:
        db.execute("UPDATE tickets SET owner = 'b'")
    return "done"

def by_a_tool(conversation):
    conversation.call_sync("take", {{}})
    return "done"
'''


@pytest.fixture
def own(tmp_path):
    return tmp_path / "own app.db"


def play(own, agent="by_itself", *, address=None, schema=SCHEMA, more=""):
    with closing(sqlite3.connect(own)) as db:
        db.executescript(schema)
    (own.parent / "schema.sql").write_text(SCHEMA)
    (own.parent / "suite.yaml").write_text(SUITE + more)
    (own.parent / "tools.py").write_text(TOOLS.format(address=address or str(own)))
    return everyrun.run(own.parent, agent=f"{own.parent}/tools.py:{agent}", trials=1)


def owner(own):
    with closing(sqlite3.connect(own)) as db:
        return db.execute("SELECT owner FROM tickets").fetchone()[0]


@pytest.mark.parametrize("agent", ["by_itself", "by_a_tool"])
@pytest.mark.parametrize("more", ["", pytest.param("isolate: true", marks=pytest.mark.slow)])
def test_a_write_to_the_original_stops_the_run_even_if_the_error_is_caught(own, agent, more):
    with pytest.raises(EveryrunError, match=r"opened .*own app\.db.*DATABASE_URL"):
        play(own, agent, more=more)
    assert owner(own) == "a"


def test_the_original_is_known_by_a_uri_and_a_migration_ahead(own):
    with pytest.raises(EveryrunError, match="not the trial's copy"):
        play(own, address=own.as_uri(), schema=f"{SCHEMA} ALTER TABLE tickets ADD due;")
    assert owner(own) == "a"


def test_the_original_is_known_though_it_was_written_to_during_the_run(own):
    with pytest.raises(EveryrunError, match="not the trial's copy"):
        play(own, "while_the_application_is_live")
    assert owner(own) == "a"


def test_a_copy_that_was_made_during_the_run_may_be_written(own):
    assert play(own, "in_a_copy_of_its_own").exit_status == 0
    assert (owner(own), owner("mine.db")) == ("a", "b")


def test_the_original_may_be_read(own):
    assert play(own, address=f"{own.as_uri()}?mode=ro").exit_status == 0


def test_a_file_that_the_suite_names_may_be_written(tmp_path):
    own = tmp_path / "side.db"
    assert play(own, more=f"env: {{SIDE: {own}}}").exit_status == 0
    assert owner(own) == "b"


def test_a_file_with_other_columns_is_another_database(own):
    schema = "CREATE TABLE tickets (seat, owner); INSERT INTO tickets VALUES (1, 'a');"
    assert play(own, schema=schema).exit_status == 0
    assert owner(own) == "b"
