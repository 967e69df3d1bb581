"""The change tracker, held against a brute-force diff that shares no code with it."""

import sqlite3
import tempfile
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from support.sqlite_scripts import SETUP, Player, as_dumped, dump, random_script

from everyrun.backends.setup import SqlFile
from everyrun.backends.sqlite.backend import SqliteBackend
from everyrun.records import SCHEMA, Ignored, InputError, from_cell

# Every table has the columns a, b and c, so that any statement fits any of them.
SCHEMAS = {
    "integer key": "CREATE TABLE t (a INTEGER PRIMARY KEY, b, c)",
    "autoincrement": "CREATE TABLE t (a INTEGER PRIMARY KEY AUTOINCREMENT, b TEXT UNIQUE, c REAL)",
    "composite key with nulls": "CREATE TABLE t (a, b, c, PRIMARY KEY (b, a))",
    "without rowid": "CREATE TABLE t (a, b, c UNIQUE, PRIMARY KEY (b, a)) WITHOUT ROWID",
    "collated key": "CREATE TABLE t (a COLLATE NOCASE PRIMARY KEY, b, c) WITHOUT ROWID",
    "key stricter than its column": """
        CREATE TABLE t (a COLLATE NOCASE, b, c, PRIMARY KEY (a COLLATE BINARY)) WITHOUT ROWID""",
    "no key": "CREATE TABLE t (a, b, c)",
    "no key, collated": "CREATE TABLE t (a COLLATE NOCASE, b COLLATE RTRIM, c)",
    "unique with affinity": "CREATE TABLE t (a INT UNIQUE, b TEXT UNIQUE, c)",
    "collated index": "CREATE TABLE t (a, b, c); CREATE UNIQUE INDEX i ON t (a COLLATE NOCASE)",
    "partial index": """
        CREATE TABLE t (a, b, c); CREATE UNIQUE INDEX i ON t (a DESC) WHERE t.b IS NOT NULL""",
    "expression index": """
        CREATE TABLE t (a, b, c);
        CREATE UNIQUE INDEX "i(" ON t (lower(a) DESC, /* , */ coalesce(b, ',)') IS 1) -- why""",
    "expression with affinity and collation": """
        CREATE TABLE t (a TEXT COLLATE NOCASE, b INT, c);
        CREATE UNIQUE INDEX i ON t (CASE WHEN a = 'x' OR b = '1' THEN 1 END)""",
    "default for a null": """
        CREATE TABLE t (a NOT NULL ON CONFLICT REPLACE DEFAULT x UNIQUE ON CONFLICT REPLACE, b, c)
    """,
    "generated": """
        CREATE TABLE t (a, b, c, v AS (quote(a) || (b IS NULL)) UNIQUE, s AS (typeof(c)) STORED)""",
    "generated from the key": """
        CREATE TABLE t (a INTEGER PRIMARY KEY, b, c, v AS (a % 3) UNIQUE)""",
    "cascades": """
        CREATE TABLE t (a PRIMARY KEY, b UNIQUE, c REFERENCES t ON DELETE SET NULL);
        CREATE TABLE child (a REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE, b, c)""",
    "user triggers": """
        CREATE TABLE t (a UNIQUE, b, c); CREATE TABLE child (a, b, c);
        CREATE TRIGGER audit AFTER UPDATE ON t BEGIN
            INSERT INTO child VALUES (OLD.a, NEW.a, 'why; not');
            SELECT RAISE(IGNORE) WHERE NEW.b IS NULL;
        END;
        CREATE TRIGGER touch AFTER INSERT ON t BEGIN UPDATE t SET c = 2 WHERE a = NEW.a; END;
        CREATE TRIGGER keep BEFORE DELETE ON t WHEN OLD.b = 1 BEGIN SELECT RAISE(IGNORE); END""",
    "odd names": """
        CREATE TABLE t (a, b, c, rowid DEFAULT 7, [it's] DEFAULT 1);
        CREATE TABLE "select ""é"". x" (a UNIQUE, b, c, `order by` DEFAULT 0, new, tbl, k0)""",
}

values = st.sampled_from(["NULL", "1", "2", "'1'", "'x'", "'X'", "'x '", "x'00ff'", "2.5", "9e999"])
columns = st.sampled_from("abc")
conflict = st.sampled_from(["", "OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL"])
rows = st.builds("({}, {}, {})".format, values, values, values)
some = st.just("1") | st.builds("{} IS {}".format, columns, values)
writes = st.one_of(
    st.builds("INSERT {} INTO @ (a, b, c) VALUES {}".format, conflict, rows),
    st.builds("INSERT {} INTO @ (a, b, c) VALUES {}, {}".format, conflict, rows, rows),
    st.builds("INSERT {} INTO @ (a, b, c) SELECT a, b, c FROM @ LIMIT 2".format, conflict),
    st.builds("INSERT INTO @ (a, b, c) VALUES {} ON CONFLICT DO UPDATE SET c = 1".format, rows),
    st.builds("UPDATE {} @ SET {} = {} WHERE {}".format, conflict, columns, values | columns, some),
    st.builds("UPDATE {} @ SET _rowid_ = _rowid_ + 1 WHERE {}".format, conflict, some),
    st.builds("DELETE FROM @ WHERE {}".format, some),
    st.just("DELETE FROM @"),
)
upheavals = st.sampled_from(
    [
        "VACUUM",
        "ANALYZE",
        "ALTER TABLE t ADD COLUMN d DEFAULT 5",
        "CREATE TABLE later AS SELECT a, b, c FROM t",
        "CREATE UNIQUE INDEX later_index ON t (c)",
        "ALTER TABLE t RENAME TO moved",
        "DROP TABLE t",
    ]
)
seeds = [f"({a}, {b}, {c})" for a, b, c in [(1, 1, 1), (2, "NULL", 2), ("'x'", 2, "NULL")] * 2]
seeds += ["('X', 2, NULL)", "(NULL, 'x', x'00ff')"]
givens = st.lists(st.fixed_dictionaries(dict.fromkeys("abc", st.sampled_from([1, 5, "x"]))))


def transactions(statements):
    ending = st.sampled_from(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"])
    body = st.lists(st.tuples(statements, st.integers(0, 1)), min_size=1, max_size=3)
    return st.lists(st.tuples(body, ending), min_size=1, max_size=5)


def tables(db):
    found = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return [name for (name,) in found if not name.startswith("sqlite_")]


def quoted(name):
    return '"{}"'.format(name.replace('"', '""'))


def content(db):
    """The whole database as a multiset of rows."""
    found = Counter()
    for table in tables(db):
        cursor = db.execute(f"SELECT * FROM {quoted(table)}")
        names = [column[0] for column in cursor.description]
        found.update((table, *zip(names, row, strict=True)) for row in cursor)
    return found


def assert_exact(changes, before, after):
    changes = [change for change in changes if change.table != SCHEMA]

    def side(name):
        present = [(c.table, getattr(c, name)) for c in changes if getattr(c, name) is not None]
        return Counter((t, *((n, from_cell(v)) for n, v in row.items())) for t, row in present)

    assert (side("before"), side("after")) == (before - after, after - before)
    keys = [(change.table, repr(change.key)) for change in changes if change.key]
    assert len(keys) == len(set(keys)), "a row with a key is one change, not a delete and an insert"
    for change in changes:
        for row in filter(None, (change.before, change.after)):
            assert change.key.items() <= row.items()


@pytest.fixture(scope="module", params=SCHEMAS)
def backend(request):
    with tempfile.TemporaryDirectory() as folder:
        script = SCHEMAS[request.param] + "\n;"
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            db.executescript(f"PRAGMA foreign_keys = ON; {script}")
            for table in tables(db):
                for row in seeds:
                    insert = f"INSERT INTO {quoted(table)} (a, b, c) VALUES {row};"
                    with suppress(sqlite3.Error):
                        db.execute(insert)
                        script += insert
        Path(folder, "setup.sql").write_text(script, encoding="utf-8")
        started = SqliteBackend([SqlFile(Path(folder, "setup.sql"))])
        started.start(Path(folder), Ignored())
        yield started
        started.stop()


@contextmanager
def copy_of(backend, rows):
    """A trial's database, and another connection to it."""
    try:
        database = backend.open({"t": rows} if rows else {})
    except InputError:
        database = backend.open({})
    with closing(database), closing(sqlite3.connect(database.path, isolation_level=None)) as other:
        other.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF")
        yield database, other
    backend.release(database)


def play(database, other, script):
    """Runs the script, checking every poll and the net changes. Returns the start and the end."""
    start = now = content(other)
    for statements, ending in script:
        for statement, table in statements:
            names = tables(other) or ["t"]
            if "@" in statement and not other.in_transaction:
                other.execute("BEGIN")
            with suppress(sqlite3.Error):
                other.execute(statement.replace("@", quoted(names[table % len(names)])))
        if other.in_transaction:
            other.execute(ending)
        before, now = now, content(other)
        assert_exact(database.poll(), before, now)
        assert_exact(database.net_changes(), start, now)
    return start, now


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )


@pytest.mark.slow
@examples(10)
@given(givens, transactions(writes))
def test_polling_finds_what_brute_force_finds_and_apply_replays_it(backend, rows, script):
    with copy_of(backend, rows) as (database, other):
        start, end = play(database, other, script)
        net = database.net_changes()
    with copy_of(backend, rows) as (database, other):
        database.apply(net)
        assert content(other) == end
        database.apply([change.reversed() for change in net])
        assert content(other) == start
        assert database.poll() == database.net_changes() == []
        play(database, other, script)


@examples(5)
@given(givens, transactions(writes), upheavals, transactions(writes))
def test_rows_are_still_followed_after_a_schema_change(backend, rows, first, upheaval, then):
    with copy_of(backend, rows) as (database, other):
        play(database, other, [*first, ([(upheaval, 0)], "COMMIT"), *then])


def assert_as_dumped(changes, before, after):
    for side, mine, other in (("before", before, after), ("after", after, before)):
        found = [(change.table, getattr(change, side)) for change in changes]
        objects = {(r["kind"], r["name"]) for table, r in found if r and table == SCHEMA}
        assert objects == {key for key in mine[0] if mine[0][key] != other[0].get(key)}
        rows = Counter(
            as_dumped(table, ((name, from_cell(cell)) for name, cell in row.items()))
            for table, row in found
            if row is not None and table != SCHEMA and "(indexed)" not in row
        )
        assert rows == mine[1] - other[1]


@pytest.mark.slow
def test_every_poll_agrees_with_a_dump_whatever_is_done_to_the_file(tmp_path, request):
    (tmp_path / "setup.sql").write_text(SETUP, encoding="utf-8")
    backend = SqliteBackend([SqlFile(tmp_path / "setup.sql")])
    backend.start(tmp_path, Ignored())
    template = None
    for seed in range(600 if request.config.getoption("long") else 20):
        with closing(backend.open({})) as database, closing(Player(database.path)) as player:
            start = now = dump(database.path)
            assert start == (template := template or start)
            for line in random_script(Random(seed), 10, plain=seed % 4 == 0):
                print(seed, line)
                player.play(line)
                before, now = now, dump(database.path)
                assert_as_dumped(database.poll(), before, now)
            assert_as_dumped(database.net_changes(), start, now)
        backend.release(database)
    backend.stop()


def test_net_changes_are_exact_after_polls_of_a_half_written_file(tmp_path):
    """With no journal on disk, a transaction that outgrows its cache leaves broken trees there."""
    (tmp_path / "setup.sql").write_text("""
        CREATE TABLE t (a INTEGER PRIMARY KEY, b);
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600)
        INSERT INTO t SELECT i, printf('%.200c', 'x') FROM n""")
    backend = SqliteBackend([SqlFile(tmp_path / "setup.sql")])
    backend.start(tmp_path, Ignored())
    for first, ending in [(219, "COMMIT"), (301, "COMMIT"), (90, "COMMIT"), (189, "ROLLBACK")]:
        with copy_of(backend, []) as (database, other):
            start = content(other)
            other.executescript("PRAGMA journal_mode = MEMORY; PRAGMA cache_size = 5; BEGIN")
            for statement in (
                f"UPDATE t SET b = b || b WHERE a BETWEEN {first} AND {first + 200}",
                "DELETE FROM t WHERE a BETWEEN 89 AND 289",
                ending,
            ):
                other.execute(statement)
                database.poll()
            assert_exact(database.net_changes(), start, content(other))
    backend.stop()
