"""`everyrun init`, and the JSON Schemas that it puts beside a suite."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
from support.suites import cli

from everyrun.files import read_yaml
from everyrun.suites import LIBRARY
from everyrun.suites.schemas import generate_schemas, shipped_schemas

EXAMPLES = Path(__file__).parents[2] / "examples"

SQLITE = """
    CREATE TABLE audit_log (what TEXT);
    CREATE TABLE "order: [lines]" (
        id INTEGER PRIMARY KEY AUTOINCREMENT, note TEXT DEFAULT 'now', data BLOB,
        placed TEXT DEFAULT CURRENT_TIMESTAMP, size AS (length(note)));
    CREATE VIRTUAL TABLE search USING fts5(body);
    CREATE TRIGGER audit AFTER INSERT ON "order: [lines]" BEGIN
        INSERT INTO audit_log VALUES ('insert');
    END;
    CREATE VIEW notes AS SELECT note FROM "order: [lines]" -- a comment
    ;
    INSERT INTO "order: [lines]" (note, data) VALUES ('private' || char(13, 10) || 'it''s', x'00');
    INSERT INTO search (rowid, body) VALUES (7, 'private');
"""
POSTGRES = """
    CREATE SCHEMA shop;
    CREATE TABLE alembic_version (version_num text);
    CREATE TABLE shop.orders (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text, due date,
        token uuid DEFAULT gen_random_uuid(), placed timestamptz DEFAULT now(), updated_at date);
    INSERT INTO shop.orders (note) VALUES ('private'), (E'two\\nlines');
"""


def passes(folder, agent="reference"):
    result = cli("run", folder, "--agent", agent, "-n", 1, "--json")
    assert result.status == 0, result.err
    return result.json["trials"]["passed"]


def text_of(folder):
    return "".join(path.read_text() for path in folder.glob("*.*") if path.is_file())


@pytest.fixture
def source(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "my shop?.db")) as db:
        db.executescript(SQLITE)
    return path


@pytest.mark.slow
def test_the_starter_suite_works(tmp_path):
    assert "everyrun check" in cli("init", tmp_path / "new").out
    assert (passes(tmp_path / "new"), passes(tmp_path / "new", "noop")) == (2, 0)
    for name in ("suite", "tasks"):
        assert f"$schema=.schemas/{name}.json" in (tmp_path / "new" / f"{name}.yaml").read_text()
        assert (tmp_path / "new" / ".schemas" / f"{name}.json").exists()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "tools.py").write_text("mine")
    result = cli("init", tmp_path)
    assert (result.status, "already has tools.py" in result.err) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("tools.py", "mine")]


@pytest.mark.slow
def test_a_sqlite_schema_is_taken_without_its_rows(tmp_path, source):
    before = source.read_bytes()
    result = cli("init", tmp_path / "new", "--from-db", f"sqlite:///{source}", "--json")
    assert result.json["suggested"] == [
        *("audit_log", "order: [[]lines].id", "order: [[]lines].placed")
    ]
    assert "private" not in text_of(tmp_path / "new")
    assert passes(tmp_path / "new") == 1
    assert source.read_bytes() == before


@pytest.mark.slow
def test_the_sample_task_passes_check_when_a_row_holds_its_count(tmp_path, source):
    cli("init", tmp_path / "new", "--from-db", source, "--rows")
    checked = cli("check", tmp_path / "new")
    assert checked.status == 0, checked.out


@pytest.mark.slow
def test_sqlite_rows_are_copied_exactly_when_asked(tmp_path, source):
    cli("init", tmp_path / "new", "--from-db", source, "--rows")
    assert passes(tmp_path / "new") == 1
    with closing(sqlite3.connect(":memory:")) as new, closing(sqlite3.connect(source)) as old:
        new.executescript((tmp_path / "new" / "dump.sql").read_text())
        for table in ("audit_log", '"order: [lines]"', "search"):
            sql = f"SELECT rowid, * FROM {table}"
            assert new.execute(sql).fetchall() == old.execute(sql).fetchall()


@pytest.mark.parametrize("rows", [False, True])
def test_a_postgres_schema_is_read_and_its_address_is_not_kept(role, tmp_path, rows):
    url = role.create_database(name := f"{role.name}_shop", POSTGRES)
    role.admin(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    result = cli("init", tmp_path, "--from-db", url, "--json", *["--rows"] * rows)
    columns = (f"shop.orders.{column}" for column in ("id", "token", "placed", "updated_at"))
    assert result.json["suggested"] == ["alembic_version", *columns]
    assert ("private" in text_of(tmp_path)) == rows
    assert role.password not in text_of(tmp_path)
    assert passes(tmp_path) == 1


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("missing.db", "there is no file missing.db"),
        (__file__, "file is not a database"),
        ("mysql://me:hunter@127.0.0.1/shop", "give a SQLite file, or a URL that starts with"),
    ],
)
def test_a_source_that_cannot_be_read_writes_nothing(tmp_path, monkeypatch, url, message):
    monkeypatch.chdir(tmp_path)
    result = cli("init", "new", "--from-db", url)
    assert (result.status, message in result.err, "hunter" in result.err) == (2, True, False)
    assert list(tmp_path.iterdir()) == []


def test_the_shipped_schemas_are_up_to_date():
    shipped = {path: path.read_text() for path in shipped_schemas()}
    fresh = shipped == generate_schemas()
    assert fresh, "The JSON Schemas are stale. Run: python -m everyrun.suites.schemas"


def problems(name, data):
    schema = json.loads(next(p for p in shipped_schemas() if p.stem == name).read_text())
    return [error.message for error in jsonschema.Draft202012Validator(schema).iter_errors(data)]


def test_the_schemas_accept_every_bundled_suite_and_example():
    suites = [*LIBRARY.glob("*/suite.yaml"), *EXAMPLES.glob("*/suite.yaml")]
    assert suites
    for suite in suites:
        assert problems("suite", read_yaml(suite).data) == [], suite
        for tasks in (*suite.parent.glob("tasks.yaml"), *suite.parent.glob("tasks/*.yaml")):
            assert problems("tasks", read_yaml(tasks).data) == [], tasks


def test_the_schemas_accept_short_forms_and_refuse_a_misspelt_key():
    expect = {"says": 40, "any_of": [[], {"never_calls": "pay"}], "sql": {"query": "", "rows": [1]}}
    task = {"id": 1, "request": "Hello", "expect": expect}
    assert problems("suite", {"tools": "tools.py", "tasks": task}) == []
    assert problems("suite", {"tasks": [task | {"expects": {}}]})
    assert problems("suite", {"tasks": [task], "backend": {"type": "postgres"}})
    assert problems("suite", {"tasks": [task], "backend": {"set_up": "schema.sql"}})
    assert problems("suite", {"tasks": [task], "backend": {"type": "oracle", "dsn": "x"}}) == []


def test_the_password_of_a_foreign_server_is_not_kept(role, tmp_path):
    role.admin(f"ALTER ROLE {role.name} SUPERUSER")
    mapping = """
        CREATE FOREIGN DATA WRAPPER wrapper; CREATE SERVER crm FOREIGN DATA WRAPPER wrapper;
        CREATE USER MAPPING FOR PUBLIC SERVER crm OPTIONS (password E'hunter'';\\n);\\nhunter');
    """
    url = role.create_database(f"{role.name}_shop", POSTGRES + mapping)
    assert cli("init", tmp_path, "--from-db", url).status == 0
    assert "hunter" not in text_of(tmp_path)
    assert "CREATE TABLE shop.orders" in text_of(tmp_path)
