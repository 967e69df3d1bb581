"""A trial's SQLite file: who is seen writing to it, at what cost, and how it is set up."""

import os
import random
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from unittest.mock import patch

import pytest

import everyrun
from everyrun.backends.setup import CsvFile, SqlFile
from everyrun.backends.sqlite.backend import SqliteBackend
from everyrun.records import SCHEMA, Change, DatabaseDamaged, Ignored, InputError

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

        def start(sql=ITEMS, given=None, csv=None, ignore=()):
            folder = tmp_path_factory.mktemp("odd ?#% folder")
            (folder / "setup.sql").write_text(sql, encoding="utf-8")
            (folder / "items.csv").write_text(csv or "", encoding="utf-8")
            steps = [SqlFile(folder / "setup.sql"), CsvFile(folder / "items.csv")]
            backend = SqliteBackend(steps if csv else steps[:1], "suite.yaml:5")
            stack.callback(backend.stop)
            backend.start(folder, Ignored(ignore))
            database = stack.enter_context(closing(backend.open(given or {})))
            other = sqlite3.connect(database.path, isolation_level=None, timeout=0)
            return database, stack.enter_context(closing(other))

        yield start


@pytest.fixture
def rates(tmp_path, monkeypatch):
    """A database in the working folder."""
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("rates.db")) as db:
        db.executescript("CREATE TABLE rates AS SELECT 1 AS n")
    return tmp_path / "rates.db"


def test_a_write_by_another_process_is_seen(start):
    database, _ = start()
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
    subprocess.run([sys.executable, "-c", script, database.path, SELL_CUP], check=True)
    assert database.poll() == [CUP_SOLD]


@pytest.mark.parametrize(
    "first",
    [
        "SELECT 1",
        "VACUUM",
        "PRAGMA journal_mode = DELETE",
        "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = OFF",
        "PRAGMA journal_mode = PERSIST; PRAGMA locking_mode = EXCLUSIVE",
        "PRAGMA locking_mode = EXCLUSIVE",
    ],
)
def test_polling_needs_no_lock_and_sees_only_what_is_committed(start, first):
    database, other = start(given={"items": [{"id": 2, "sold": 1}]})
    other.executescript(
        f"""{first}; {SELL_CUP}; PRAGMA cache_size = 1; BEGIN EXCLUSIVE; DELETE FROM items;
        WITH RECURSIVE c(i) AS (SELECT 9 UNION ALL SELECT i + 1 FROM c WHERE i < 200)
        INSERT INTO items SELECT i, randomblob(2000), 0 FROM c; DELETE FROM items"""
    )
    assert other.in_transaction
    assert database.poll() == database.net_changes() == [CUP_SOLD]
    assert database.query("SELECT name, sold FROM items") == [["cup", 1], ["pot", 1]]
    other.execute("COMMIT")
    assert [change.operation for change in database.poll()] == ["delete", "delete"]


def test_the_database_holds_nothing_of_ours(start):
    _, other = start()
    other.execute(SELL_CUP)
    assert other.total_changes == 1
    names = [name for (name,) in other.execute("SELECT name FROM sqlite_master")]
    assert [name for name in names if not name.startswith("sqlite_")] == ["items"]


def test_a_frame_that_sqlite_would_not_accept_hides_no_write(start):
    database, other = start()
    other.execute(SELL_CUP)
    log = database.path.with_name(f"{database.path.name}-wal")
    frame = log.read_bytes()[-4120:]
    number = int.from_bytes(frame[:4])
    with log.open("ab") as file:
        file.write(frame[:24] + database._template.image.page(number))
    assert database.poll() == [CUP_SOLD]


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
    def cost(size):
        database, other = start(
            f"""CREATE TABLE t {table};
            WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < {size})
            INSERT INTO t (id, name, n) SELECT i, 'name ' || i, 0 FROM c;"""
        )
        instructions, read = [], []
        with database._tracker.view(database._tracker.latest) as view:
            view.set_progress_handler(lambda: instructions.append(1), 1)
        other.execute("REPLACE INTO t (id, name, n) VALUES (7, 'name 7', 1), (0, 'new', 1)")
        really = os.read
        with patch("os.read", lambda *asked: read.append(asked[1]) or really(*asked)):
            for changes in (database.poll(), database.net_changes()):
                assert [change.before["id"] for change in changes if change.before] == [7]
        return len(instructions), sum(read)

    instructions, bytes_read = cost(30_000)
    assert 0 < instructions < 1000
    assert 0 < bytes_read < 200_000


def test_a_write_to_a_blob_is_seen(start):
    database, other = start("CREATE TABLE t (data); INSERT INTO t VALUES (x'0000')")
    with other.blobopen("t", "data", 1) as blob:
        blob.write(b"\xff")
    assert [change.after for change in database.poll()] == [{"data": {"$blob": "ff00"}}]


def test_a_tools_own_write_to_a_blob_is_seen(start):
    database, _ = start("CREATE TABLE t (data); INSERT INTO t VALUES (x'0000')")
    with database.transaction() as db, db.blobopen("t", "data", 1) as blob:
        blob.write(b"\xff")
    assert [change.after for change in database.poll()] == [{"data": {"$blob": "ff00"}}]


def test_a_virtual_table_is_compared_without_its_private_tables(start):
    database, other = start(ITEMS + "CREATE VIRTUAL TABLE notes USING fts5(body);")
    other.executescript(f"BEGIN; {SELL_CUP}; INSERT INTO notes VALUES ('sold'); COMMIT")
    assert database.poll() == [CUP_SOLD, Change("notes", None, {"body": "sold"})]


@pytest.mark.parametrize(
    ("virtual", "lookalike"),
    [
        ("fts5(body, content='kb_content')", "kb_content"),
        ("fts4(content='kb_content')", "kb_content"),
        ("fts5(body, content='')", "kb_content"),
        ("fts5(body, columnsize=0)", "kb_docsize"),
        ("fts3(body)", "kb_docsize"),
        ("rtree(id, low, high)", "kb_content"),
    ],
)
def test_a_table_that_is_only_named_like_a_private_one_is_compared(start, virtual, lookalike):
    database, other = start(
        f"CREATE TABLE {lookalike} (body); CREATE VIRTUAL TABLE kb USING {virtual}"
    )
    other.execute(f"INSERT INTO {lookalike} VALUES ('new')")
    assert database.poll() == [Change(lookalike, None, {"body": "new"})]
    assert database.net_changes() == [Change(lookalike, None, {"body": "new"})]


SEARCHED = f"""{ITEMS}
    CREATE VIRTUAL TABLE search USING fts5(name, content='items', content_rowid='id');
    INSERT INTO search (search) VALUES ('rebuild');
    CREATE TRIGGER renamed AFTER UPDATE ON items BEGIN
        INSERT INTO search (search, rowid, name) VALUES ('delete', OLD.id, OLD.name);
        INSERT INTO search (rowid, name) VALUES (NEW.id, NEW.name);
    END;
"""
RENAME_CUP = "UPDATE items SET name = 'mug' WHERE id = 1"


def test_an_index_that_follows_its_table_is_no_change_of_its_own(start):
    database, other = start(SEARCHED)
    other.executescript(f"{RENAME_CUP}; INSERT INTO search (search) VALUES ('optimize')")
    assert [change.table for change in database.poll() + database.net_changes()] == ["items"] * 2


@pytest.mark.parametrize(("ignore", "lost"), [((), [2]), (("search",), [])])
def test_a_row_that_drops_out_of_an_index_is_a_change(start, ignore, lost):
    database, other = start(SEARCHED, ignore=ignore)
    other.executescript(f"{RENAME_CUP}; INSERT INTO search (search) VALUES ('delete-all')")
    database.poll()
    assert [c.key["rowid"] for c in database.net_changes() if c.table == "search"] == lost


@pytest.mark.parametrize(
    ("virtual", "write", "shown"),
    [
        ("fts5(a, content='')", "INSERT INTO v (rowid, a) VALUES (5, 'Red Cup')", '"red cup"'),
        ("fts4(a)", "DELETE FROM v_segdir", '"1.0 words" → "0.0 words"'),
        ("fts4(a)", "UPDATE v_content SET c0a = 'new'", '"7" → "new"'),
        ("fts5(a)", "DELETE FROM v_content", "delete v"),
        ("rtree(id, a, b)", "UPDATE v SET b = 9", "→ 9"),
    ],
)
def test_a_write_to_a_virtual_table_is_seen_by_whichever_way(start, virtual, write, shown):
    row = "(id, a, b) VALUES (1, 7, 8)" if "rtree" in virtual else "VALUES ('7')"
    database, other = start(f"CREATE VIRTUAL TABLE v USING {virtual}; INSERT INTO v {row}")
    other.execute(write)
    (change,) = database.poll()
    assert shown in str(change)


def test_the_table_of_an_extension_that_we_lack_is_compared_by_its_data(start):
    database, other = start(
        """CREATE TABLE v_chunks (data); PRAGMA writable_schema = ON; INSERT INTO sqlite_master
        VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING vec0(a float[2])')"""
    )
    other.execute("INSERT INTO v_chunks VALUES (1)")
    assert database.poll() == [Change("v_chunks", None, {"data": 1})]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le", "UTF-16be"])
def test_a_row_is_found_by_a_key_of_any_type(start, encoding):
    database, other = start(
        f"""PRAGMA encoding = '{encoding}'; CREATE TABLE t (n, k PRIMARY KEY) WITHOUT ROWID;
        INSERT INTO t VALUES (0, 0), (0, 1), (0, -1 << 40), (0, 1 << 62), (0, 2.5), (0, 'é'),
            (0, x'00'), (0, printf('%.9000c', 'x'))"""
    )
    other.execute("UPDATE t SET n = 1")
    assert len(database.poll()) == 8


def test_a_column_that_comes_or_goes_changes_only_the_rows_with_a_value_in_it(start):
    database, other = start(
        ITEMS + "ALTER TABLE items ADD note; UPDATE items SET note = nullif(id, 1)"
    )
    other.executescript("ALTER TABLE items DROP note; ALTER TABLE items ADD other")
    assert [(c.table, c.changed_columns) for c in database.poll()] == [
        (SCHEMA, ["definition"]),
        ("items", ["note"]),
    ]


def test_a_write_that_is_taken_back_leaves_no_trace(start):
    database, other = start(
        SEARCHED + "CREATE TABLE tags (name TEXT PRIMARY KEY); INSERT INTO tags VALUES ('b'), ('a')"
    )

    def everything():
        names = other.execute("SELECT name, wr FROM pragma_table_list WHERE schema = 'main'")
        queries = [f"SELECT {'' if wr else 'rowid, '}* FROM {name}" for name, wr in names]
        return sorted((query, other.execute(query).fetchall()) for query in queries)

    before = everything()
    with database.transaction() as db:
        db.execute(RENAME_CUP)
        db.execute("INSERT INTO items VALUES (50, 'jug', 0)")
        db.execute("DELETE FROM tags WHERE name = 'b'")
    database.apply([change.reversed() for change in reversed(database.poll())])
    assert everything() == before
    assert database.poll() == database.net_changes() == []


def test_a_write_is_taken_back_from_a_tool_that_keeps_the_lock(start):
    database, _ = start()
    with database.transaction() as db:
        db.executescript(f"PRAGMA locking_mode = EXCLUSIVE; {SELL_CUP}")
    database.apply([change.reversed() for change in database.poll()])
    assert database.net_changes() == []


def test_a_limit_that_the_trial_set_itself_is_no_full_disk(start):
    database, _ = start()
    with (
        pytest.raises(sqlite3.OperationalError, match="full") as raised,
        database.transaction() as db,
    ):
        db.executescript("PRAGMA max_page_count = 1; UPDATE items SET sold = zeroblob(90000)")
    assert not database.is_broken_by(raised.value)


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


@pytest.mark.parametrize(
    "damage",
    [
        lambda path, _: path.unlink(),
        lambda path, _: path.symlink_to(path.rename(path.with_name("elsewhere.db"))),
        lambda path, _: path.write_bytes(b""),
        lambda path, _: path.write_bytes(b"not a database" * 500),
        lambda path, _: path.write_bytes(path.read_bytes()[:4096]),
        lambda path, _: path.write_bytes(path.read_bytes()[:4096] + b"\x0d\xff" * 30000),
        lambda _, db: db.executescript("DROP TABLE search_idx"),
        lambda _, db: db.executescript(
            "PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = 'CREATE nonsense'"
        ),
    ],
)
def test_a_file_that_cannot_be_read_is_damage_and_not_an_empty_diff(start, damage):
    database, other = start(SEARCHED)
    damage(database.path, other)
    database.poll()
    with pytest.raises(DatabaseDamaged):
        database.net_changes()


@pytest.mark.parametrize(
    "script",
    [
        "ATTACH 'new.db' AS other",
        "VACUUM INTO 'new.db'",
        "ATTACH 'rates.db' AS other; DELETE FROM rates",
        "ATTACH 'rates.db' AS other; DROP TABLE rates",
        "ATTACH 'rates.db' AS other; CREATE TABLE other.more (n)",
    ],
)
def test_a_tool_cannot_write_a_file_that_all_trials_would_share(start, rates, script):
    database, _ = start()
    before = rates.read_bytes()
    with pytest.raises(sqlite3.Error, match="Give a full path"), database.transaction() as db:
        db.executescript(script)
    assert (rates.read_bytes(), rates.with_name("new.db").exists()) == (before, False)


def test_a_tool_can_read_a_shared_file_and_write_private_ones(start, rates):
    database, _ = start()
    with database.transaction() as db:
        db.executescript(
            f"""VACUUM; ATTACH ':memory:' AS one; ATTACH '{database.path}-2' AS two;
            CREATE TABLE one.t (n); CREATE TABLE two.t (n);
            ATTACH 'rates.db' AS other;
            UPDATE items SET sold = (SELECT n FROM rates) WHERE id = 1"""
        )
    assert database.poll() == [CUP_SOLD]


@pytest.mark.parametrize("isolate", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_relative_attach_is_refused_wherever_the_tools_run(tmp_path, monkeypatch, isolate):
    monkeypatch.chdir(tmp_path)
    files = {
        "setup.sql": ITEMS,
        "suite.yaml": """{backend: {setup: setup.sql}, tools: [tools.py],
            tasks: [{id: t, request: Go., expect: {changes: []}}]}""",
        "tools.py": "import everyrun\n@everyrun.tool\n"
        "def archive(db):\n 'Archive.'\n db.execute(\"ATTACH 'new.db' AS other\")",
        "agent.py": "def agent(conversation): return conversation.call_sync('archive', {})",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = everyrun.run(tmp_path, agent="agent.py:agent", trials=1, isolate=isolate)
    assert "Give a full path" in result.trial("t", 0).steps[-1].text
    assert not (tmp_path / "new.db").exists()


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


def test_a_column_that_must_hold_valid_json_is_compared_as_json(start):
    database, _ = start(
        """CREATE TABLE t (a text CHECK ((JSON_VALID("a") OR "a" IS NULL)), b text)"""
    )
    table = database._template.snapshot.catalog.layouts["t"].table
    assert table.columns == {"a": "json_text", "b": "text"}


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


@pytest.mark.parametrize(
    "table",
    [
        "(id INTEGER PRIMARY KEY, n)",
        "(id TEXT COLLATE NOCASE PRIMARY KEY, n)",
        "(id PRIMARY KEY, n) WITHOUT ROWID",
        "(id, n)",
    ],
)
def test_the_net_changes_are_the_same_however_often_it_was_polled(start, table):
    setup = f"CREATE TABLE t {table}; INSERT INTO t VALUES (1, 0), (2, 0), (3, 1), (4, NULL);"
    (often, one), (once, other), chance = start(setup), start(setup), random.Random(0)
    writes = [
        "REPLACE INTO t VALUES (:id, :n)",
        "UPDATE t SET n = :n WHERE id = :id",
        "UPDATE OR REPLACE t SET id = :n + 1 WHERE id = :id",
        "DELETE FROM t WHERE id = :id",
    ]
    for step in range(60):
        write, values = chance.choice(writes), {"id": chance.randint(1, 6), "n": step % 3}
        one.execute(write, values)
        other.execute(write, values)
        often.poll()

    assert often.net_changes() == once.poll() != []
