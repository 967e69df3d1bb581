"""What a poll reports, and what `apply` writes."""

from collections import Counter
from contextlib import closing, suppress

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from everyrun.records import SCHEMA, Change, InputError, freeze

SHOP = """
    CREATE TABLE items (id serial PRIMARY KEY, name text UNIQUE, stock int);
    CREATE TABLE parts (id int PRIMARY KEY, item int REFERENCES items ON DELETE CASCADE);
    CREATE TABLE notes (n int);
    CREATE TABLE sales (id int, region int, PRIMARY KEY (id, region)) PARTITION BY RANGE (region);
    CREATE TABLE sales_low PARTITION OF sales FOR VALUES FROM (MINVALUE) TO (2);
    CREATE TABLE sales_high (region int NOT NULL, id int NOT NULL);
    ALTER TABLE sales ATTACH PARTITION sales_high FOR VALUES FROM (2) TO (MAXVALUE);
    INSERT INTO items VALUES (1, 'pen', 5), (2, 'ink', 7);
    INSERT INTO parts VALUES (1, 1), (2, 1);
    INSERT INTO notes VALUES (1), (1), (2);
    INSERT INTO sales VALUES (1, 1), (2, 3);
"""
AUDITED = f"""{SHOP}
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO notes VALUES (9); RETURN NULL; END $$;
    CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON items
    FOR EACH ROW EXECUTE FUNCTION audit();
"""


@pytest.fixture
def connect(cleanup):
    return lambda database: cleanup.enter_context(closing(psycopg.connect(database.url)))


def commit(database, sql):
    with psycopg.connect(database.url) as db:
        db.execute(sql)
    return shown(database.poll())


def shown(changes):
    return sorted(str(change) for change in changes if change.table != SCHEMA)


def test_a_slow_transaction_is_seen_when_it_commits(copy, connect):
    database = copy(SHOP)
    slow = connect(database)
    slow.execute("UPDATE items SET stock = 4 WHERE id = 1")
    assert commit(database, "INSERT INTO notes VALUES (3)") == ["insert notes: n=3"]
    slow.commit()
    assert shown(database.poll()) == ["update items[id=1]: stock 5 → 4"]
    assert database.poll() == []


def test_partitions_truncation_and_tables_with_no_key(copy):
    database = copy(SHOP)
    assert commit(database, "UPDATE sales SET region = 5 WHERE id = 1") == [
        "delete sales: id=1, region=1",
        "insert sales: id=1, region=5",
    ]
    assert commit(database, "UPDATE notes SET n = 3 WHERE n = 2") == ["update notes[n=2]: n 2 → 3"]
    assert len(commit(database, "TRUNCATE sales, notes")) == 5
    assert "delete notes: n=2" in shown(database.net_changes())


def test_truncation_counts_rows_that_its_own_snapshot_cannot_see(copy, connect):
    database = copy(SHOP)
    old = connect(database)
    old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    commit(database, "INSERT INTO notes VALUES (3)")
    old.execute("TRUNCATE notes")
    old.commit()
    assert "delete notes: n=3" in shown(database.poll())


def test_a_poll_reads_no_table_and_so_passes_any_lock(copy, connect):
    database = copy(SHOP)
    commit_later = connect(database)
    commit_later.execute("UPDATE items SET stock = 0 WHERE id = 2")
    commit_later.commit()
    connect(database).execute("LOCK items, parts, notes, sales IN ACCESS EXCLUSIVE MODE")
    assert shown(database.poll()) == ["update items[id=2]: stock 7 → 0"]
    assert database.query("SELECT stock FROM items WHERE id = 2") == [[0]]


def test_a_new_table_that_stays_locked_is_still_graded(copy, connect):
    database = copy(SHOP)
    agent = connect(database)
    agent.execute("CREATE TABLE extra AS SELECT 1 AS a; DELETE FROM parts WHERE id = 1")
    agent.commit()
    agent.execute("TRUNCATE extra")
    assert shown(database.poll()) == ["delete parts: id=1, item=1"]
    assert shown(database.net_changes()) == ["delete parts: id=1, item=1", "insert extra: a=1"]


@pytest.mark.parametrize(
    "hiding",
    [
        "ALTER TABLE items DISABLE TRIGGER USER; UPDATE items SET stock = 6 WHERE id = 1;"
        "ALTER TABLE items ENABLE TRIGGER USER",
        "ALTER TABLE items ALTER stock TYPE int USING CASE id WHEN 1 THEN 6 ELSE stock END",
        "UPDATE items SET stock = 6 WHERE id = 1; DELETE FROM _everyrun.log",
        "UPDATE items SET stock = 6 WHERE id = 1; TRUNCATE _everyrun.log",
        "DROP SCHEMA _everyrun CASCADE; UPDATE items SET stock = 6 WHERE id = 1",
    ],
)
def test_a_write_that_bypasses_the_log_is_found(copy, hiding):
    database = copy(SHOP, {"items": [{"id": 2, "stock": 70}]})
    assert commit(database, hiding) == ["update items[id=1]: stock 5 → 6"]
    assert commit(database, "DELETE FROM items WHERE id = 2") == [
        'delete items: id=2, name="ink", stock=70'
    ]


def test_the_log_leaves_lastval_alone_and_ids_continue_after_the_seed(copy):
    with copy(SHOP, {"items": [{"id": 10, "name": "nib"}]}).transaction() as db:
        db.execute("INSERT INTO items (name) VALUES ('cap')")
        assert db.execute("SELECT lastval()").fetchone() == (11,)


def test_a_tool_that_raises_leaves_nothing_even_from_its_own_transaction_block(copy):
    database = copy(SHOP)
    with suppress(KeyError), database.transaction() as db:
        with db.transaction():
            db.execute("DELETE FROM notes")
        raise KeyError
    assert database.poll() == []


def test_given_rows_may_come_before_those_that_they_refer_to(copy):
    database = copy(SHOP, {"parts": [{"id": 3, "item": 8}], "items": [{"id": 8}]})
    assert database.rows("parts", {"item": 8}) == [{"id": 3, "item": 8}]
    assert database.net_changes() == []


def test_given_rows_that_do_not_fit_are_bad_input(start):
    backend = start(SHOP)
    with pytest.raises(InputError, match=r"\(id=3, item=8\) refers to no existing row"):
        backend.open({"parts": [{"id": 3, "item": 8}]})
    with pytest.raises(InputError, match="does not fit items: duplicate key"):
        backend.open({"items": [{"id": 30}, {"id": 3, "name": "pen"}]})
    with closing(backend.open({})) as database:
        assert commit(database, "INSERT INTO items DEFAULT VALUES") == [
            "insert items: id=3, name=null, stock=null"
        ]


def test_json_null_is_applied_where_a_column_may_not_be_null(copy):
    database = copy(
        "CREATE TABLE t (id int PRIMARY KEY, data jsonb NOT NULL);"
        "INSERT INTO t VALUES (1, 'null'), (2, 'null')"
    )
    commit(database, "UPDATE t SET data = '1' WHERE id = 1; DELETE FROM t WHERE id = 2")
    database.apply([change.reversed() for change in database.net_changes()])
    assert database.query("SELECT jsonb_typeof(data) FROM t") == [["null"], ["null"]]


def test_a_write_is_taken_back_with_its_id_while_the_agent_has_a_read_open(copy, connect):
    database = copy(AUDITED)
    with database.transaction() as db:
        db.execute("INSERT INTO items (name) VALUES ('cap'); DELETE FROM items WHERE id = 1")
    connect(database).execute("SELECT FROM items, parts")
    database.apply([change.reversed() for change in database.poll()])
    assert database.net_changes() == []
    assert commit(database, "INSERT INTO items (name) VALUES ('cap')") == [
        'insert items: id=3, name="cap", stock=null',
        "insert notes: n=9",
    ]


def test_rows_that_swap_a_unique_value_are_applied(copy):
    database = copy(AUDITED)
    pen, ink = database.rows("items", {})
    swap = [
        Change("items", pen, pen | {"name": "ink"}, {"id": 1}),
        Change("items", ink, ink | {"name": "pen"}, {"id": 2}),
    ]
    database.apply(swap)
    assert shown(database.net_changes()) == shown(swap)
    assert "delete parts: id=1, item=1" in commit(database, "DELETE FROM items WHERE id = 1")


def test_checks_cannot_write(copy):
    database = copy(SHOP)
    for sql in ("DELETE FROM notes RETURNING n", "COMMIT; DELETE FROM notes RETURNING n"):
        with pytest.raises(psycopg.Error):
            database.query(sql)
    with database.reader() as db, pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        db.execute("DELETE FROM notes")
    assert database.poll() == []


WRITES = [
    "INSERT INTO items VALUES ({a}, 'n{b}', {b})",
    "UPDATE items SET stock = {b} WHERE id <= {a}",
    "UPDATE items SET name = 'n{b}' WHERE id = {a}",
    "UPDATE items SET id = {b} WHERE id = {a}",
    "DELETE FROM items WHERE id = {a}",
    "INSERT INTO parts VALUES ({a}, {b}) ON CONFLICT (id) DO UPDATE SET item = {b}",
    "INSERT INTO notes VALUES ({a}), ({b})",
    "UPDATE notes SET n = {b} WHERE n = {a}",
    "DELETE FROM notes WHERE n = {a}",
    "INSERT INTO sales VALUES ({a}, {b})",
    "UPDATE sales SET region = {b} WHERE id = {a}",
    "SAVEPOINT undone; DELETE FROM notes; ROLLBACK TO undone",
]
RARE = ["TRUNCATE sales_high", "TRUNCATE items CASCADE", "ROLLBACK"]
SCHEMA_CHANGES = [
    "ALTER TABLE notes ADD c{a} int DEFAULT {b}",
    "ALTER TABLE sales DETACH PARTITION sales_low",
    "ALTER TABLE parts RENAME TO bits",
    "DROP TABLE sales",
    "CREATE TABLE extra AS SELECT {a} AS a",
]
small = st.integers(1, 4)


def histories(statements):
    """Each move is a connection, a statement, its numbers, and whether to commit after it."""
    move = st.tuples(st.integers(0, 2), st.sampled_from(statements), small, small, st.booleans())
    return st.lists(move, min_size=8, max_size=25)


def everything(db):
    """The brute-force reading. None while a table is locked."""
    with suppress(psycopg.errors.LockNotAvailable), db.transaction():
        tables = db.execute(
            "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition "
            "AND relnamespace = 'public'::regnamespace"
        ).fetchall()
        return Counter(
            (name, filled(row))
            for (name,) in tables
            for (row,) in db.execute(f"SELECT to_json(t) FROM {name} AS t")
        )


def filled(row):
    return freeze({name: cell for name, cell in row.items() if cell is not None})


def after(state, changes):
    state, changes = state.copy(), [change for change in changes if change.table != SCHEMA]
    for change in changes:
        assert change.before != change.after
        if change.before is not None:
            assert state[change.table, filled(change.before)] > 0
            state[change.table, filled(change.before)] -= 1
    state.update((c.table, filled(c.after)) for c in changes if c.after is not None)
    return +state


@pytest.mark.parametrize("schema_changes", [[], SCHEMA_CHANGES], ids=["rows", "schema"])
def test_polls_add_up_to_a_brute_force_diff_however_transactions_interleave(start, schema_changes):
    backend = start(AUDITED)

    @settings(
        max_examples=12, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(histories(WRITES + RARE + schema_changes))
    def check(history):
        database = backend.open({})
        reader, *agents = (
            psycopg.connect(database.url, options="-c lock_timeout=1", prepare_threshold=None)
            for _ in range(4)
        )
        try:
            first = state = everything(reader)
            for number, sql, a, b, commits in history:
                try:
                    agents[number].execute(sql.format(a=a, b=b))
                    if commits:
                        agents[number].commit()
                except psycopg.Error:
                    agents[number].rollback()
                state = after(state, database.poll())
                assert everything(reader) in (state, None)
            for agent in agents:
                agent.commit()
            state, net = after(state, database.poll()), database.net_changes()
            assert state == after(first, net) == everything(reader)
            if not schema_changes:
                database.apply([change.reversed() for change in net])
                assert everything(reader) == first
                database.apply(net)
                assert everything(reader) == state
        finally:
            for each in (reader, *agents, database):
                each.close()
            backend.release(database)

    check()


def test_a_poll_reads_only_the_new_part_of_the_log(copy):
    database = copy(SHOP)
    commit(database, "INSERT INTO notes SELECT generate_series(1, 2000); ANALYZE")
    reads = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_all_tables WHERE relname = 'log'"
    with database._observer.transaction():
        ((before,),) = database._observer.execute(reads)
        assert len(commit(database, "DELETE FROM parts")) == 2
        assert database._observer.execute(reads).fetchall() == [(before + 2,)]


def test_a_cascade_that_reaches_no_row_sets_off_no_trigger_as_a_write_is_taken_back(copy):
    database = copy(
        f"{AUDITED} CREATE TRIGGER audit AFTER DELETE ON parts EXECUTE FUNCTION audit()"
    )
    commit(database, "INSERT INTO items (name) VALUES ('nib')")
    database.apply([change.reversed() for change in database.net_changes()])
    assert database.net_changes() == []
