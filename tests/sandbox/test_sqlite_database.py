"""A trial's SQLite file: who is seen writing to it, at what cost, and how it is set up."""

import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from everyrun.records import Change, Ignored, InfrastructureError, InputError
from everyrun.sandbox import CsvFile, SqlFile, SqliteBackend

ITEMS = """
    CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, sold BOOLEAN);
    INSERT INTO items VALUES (1, 'cup', 0), (2, 'pot', 0);
"""
SELL_CUP = "UPDATE items SET sold = 1 WHERE id = 1"
CUP_SOLD = Change(
    "items", {"id": 1, "name": "cup", "sold": 0}, {"id": 1, "name": "cup", "sold": 1}, {"id": 1}
)


@pytest.fixture
def start(tmp_path_factory):
    with ExitStack() as stack:

        def start(sql=ITEMS, given=None, csv=None):
            folder = tmp_path_factory.mktemp("odd ?#% folder")
            (folder / "setup.sql").write_text(sql, encoding="utf-8")
            (folder / "items.csv").write_text(csv or "", encoding="utf-8")
            steps = [SqlFile(folder / "setup.sql"), CsvFile(folder / "items.csv")]
            backend = SqliteBackend(steps if csv else steps[:1], "suite.yaml:5")
            stack.callback(backend.stop)
            backend.start(folder, Ignored())
            database = stack.enter_context(closing(backend.open(given or {})))
            other = sqlite3.connect(database.path, isolation_level=None, timeout=0)
            return database, stack.enter_context(closing(other))

        yield start


def test_a_write_by_another_process_is_seen(start):
    database, _ = start()
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
    subprocess.run([sys.executable, "-c", script, database.path, SELL_CUP], check=True)
    assert database.poll() == [CUP_SOLD]


@pytest.mark.parametrize("first", ["SELECT 1", "VACUUM"])
def test_polling_needs_no_write_lock_and_sees_only_what_is_committed(start, first):
    database, other = start()
    other.executescript(f"{first}; {SELL_CUP}; BEGIN EXCLUSIVE; DELETE FROM items")
    assert other.in_transaction
    assert database.poll() == database.net_changes() == [CUP_SOLD]
    other.execute("COMMIT")
    assert [change.operation for change in database.poll()] == ["delete", "delete"]


@pytest.mark.parametrize(
    "table",
    [
        "(id INTEGER PRIMARY KEY, name TEXT UNIQUE, n)",
        "(id, name TEXT COLLATE NOCASE PRIMARY KEY, n) WITHOUT ROWID",
        "(id, name, n); CREATE UNIQUE INDEX i ON t (name) WHERE n >= 0",
        "(id INT, name, n); CREATE UNIQUE INDEX i ON t (id, lower(name))",
        "(id, name, n, loud TEXT AS (upper(name)) UNIQUE)",
    ],
)
def test_the_cost_of_a_write_and_its_poll_does_not_grow_with_the_table(start, table):
    def instructions(size):
        database, other = start(
            f"""CREATE TABLE t {table};
            WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < {size})
            INSERT INTO t (id, name, n) SELECT i, 'name ' || i, 0 FROM c;"""
        )
        counted = []
        for connection in (other, database._observer, database._template.connection):
            connection.set_progress_handler(lambda: counted.append(1), 1)
        other.execute("REPLACE INTO t (id, name, n) VALUES (7, 'name 7', 1), (0, 'new', 1)")
        for changes in (database.poll(), database.net_changes()):
            assert [change.before["id"] for change in changes if change.before] == [7]
        return len(counted)

    assert instructions(3000) <= 1.1 * instructions(10)


def test_a_write_that_fires_no_trigger_is_still_seen(start):
    database, other = start("CREATE TABLE t (data); INSERT INTO t VALUES (x'0000')")
    with other.blobopen("t", "data", 1) as blob:
        blob.write(b"\xff")
    assert [change.after for change in database.poll()] == [{"data": {"$blob": "ff00"}}]


def test_a_tools_own_write_to_a_blob_is_seen(start):
    database, _ = start("CREATE TABLE t (data); INSERT INTO t VALUES (x'0000')")
    with database.transaction() as db, db.blobopen("t", "data", 1) as blob:
        blob.write(b"\xff")
    assert [change.after for change in database.poll()] == [{"data": {"$blob": "ff00"}}]


def test_a_refused_write_that_a_tool_catches_does_not_read_the_table(start):
    database, _ = start()
    statements = []
    database._observer.set_trace_callback(statements.append)
    with database.transaction() as db:
        db.row_factory = lambda cursor, row: {}
        with pytest.raises(sqlite3.IntegrityError):
            db.execute("INSERT INTO items (name) VALUES ('cup')")
    assert database.poll() == []
    assert "BEGIN" in statements
    assert [each for each in statements if "items" in each] == []


def test_a_virtual_table_is_compared_without_its_private_tables(start):
    database, other = start(ITEMS + "CREATE VIRTUAL TABLE notes USING fts5(body);")
    other.executescript(f"BEGIN; {SELL_CUP}; INSERT INTO notes VALUES ('sold'); COMMIT")
    assert database.poll() == [CUP_SOLD, Change("notes", None, {"body": "sold"})]


def test_a_tool_that_empties_every_table_cannot_erase_the_log(start):
    database, other = start(ITEMS + "CREATE UNIQUE INDEX i ON items (lower(name));")
    for (name,) in other.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        other.execute(f"DELETE FROM {name}")
    assert [change.before["name"] for change in database.poll()] == ["cup", "pot"]


def test_a_transaction_that_raises_or_loses_its_connection_leaves_nothing(start):
    database, _ = start()

    def sell_and_fail():
        with database.transaction() as db:
            db.execute(SELL_CUP)
            raise KeyError

    with pytest.raises(KeyError):
        sell_and_fail()
    with database.transaction() as db:
        db.execute(SELL_CUP)
        db.close()
    assert database.poll() == []
    with database.transaction() as db:
        db.execute(SELL_CUP)
    assert database.poll() == [CUP_SOLD]


def test_the_id_of_a_row_that_is_taken_back_is_given_out_again(start):
    database, other = start()
    first = other.execute("INSERT INTO items (name) VALUES ('jug')").lastrowid
    database.apply([change.reversed() for change in database.poll()])
    assert other.execute("INSERT INTO items (name) VALUES ('jug')").lastrowid == first


def test_apply_deletes_the_row_that_is_spelt_the_same(start):
    database, _ = start("CREATE TABLE t (a COLLATE NOCASE); INSERT INTO t VALUES ('x'), ('X')")
    database.apply([Change("t", {"a": "X"}, None)])
    assert database.query("SELECT * FROM t") == [["x"]]


def test_a_deleted_file_is_an_error_and_not_an_empty_diff(start):
    database, _ = start()
    database.path.unlink()
    with pytest.raises(InfrastructureError, match="deleted"):
        database.net_changes()


def test_a_query_cannot_write(start):
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        start()[0].query(SELL_CUP)


def test_given_rows_are_upserted_and_are_not_changes(start):
    database, _ = start(given={"items": [{"id": 1, "sold": 1}, {"name": "jug"}]})
    assert database.query("SELECT * FROM items") == [[1, "cup", 1], [2, "pot", 0], [3, "jug", None]]
    assert database.poll() == database.net_changes() == []


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"name": "pot"}, "UNIQUE"),
        ({"id": 1, "sold": "no"}, "true or false"),
        ({"id": 1, "loud": "CUP"}, "generated column"),
    ],
)
def test_a_given_row_that_does_not_fit_is_refused(start, row, message):
    with pytest.raises(InputError, match=message):
        start(ITEMS + "ALTER TABLE items ADD loud AS (upper(name))", {"items": [row]})


def test_a_csv_keeps_text_as_written_and_names_the_line_of_a_bad_row(start):
    database, _ = start(csv="Name;Sold\n01234;TRUE\n1.10;\n")
    assert database.query("SELECT * FROM items WHERE id > 2") == [
        [3, "01234", 1],
        [4, "1.10", None],
    ]
    with pytest.raises(InputError, match=r"items\.csv:3: .*true or false"):
        start(csv="name,sold\njug,1\nmug,#DIV/0!\n")


def test_a_type_that_only_sounds_numeric_can_hold_text(start):
    row = {"a": "1 day", "b": "(1, 2)", "c": "yes"}
    database, _ = start("CREATE TABLE t (a INTERVAL, b POINT, c ENUM)", {"t": [row]})
    assert database.rows("t", {}) == [row]


def test_a_bad_statement_is_named_by_its_line_whatever_comes_before_it(start):
    sql = """-- it's; a comment
        CREATE TABLE [it's] (`a;'b` DEFAULT ';'); /* ; ' */
        CREATE TRIGGER t AFTER INSERT ON [it's] BEGIN SELECT 1; SELECT 2; END;

        INSERT INTO missing VALUES ('x');"""
    with pytest.raises(InputError, match=r"setup\.sql:5: .*no such table: missing"):
        start(sql)


def test_setup_may_come_in_any_order_but_must_leave_no_dangling_reference(start):
    sql = "CREATE TABLE lines (item REFERENCES items); INSERT INTO lines VALUES ({});" + ITEMS
    assert start(sql.format(2))[0].query("SELECT * FROM lines") == [[2]]
    with pytest.raises(InputError, match=r'suite\.yaml:5: .*row 1 of "lines"'):
        start(sql.format(3))
