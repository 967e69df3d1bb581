"""A copy is reused only as the template's equal, and out of the last trial's reach."""

import random
from contextlib import closing, contextmanager, suppress

import psycopg
import pytest

from everyrun.sandbox.postgres import heaps, undo

SCHEMA = r"""
    CREATE TYPE pair AS (a int, b text);
    CREATE SEQUENCE tickets CACHE 5;
    CREATE TABLE kinds (id int PRIMARY KEY, label text);
    CREATE TABLE items (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, t text, doc json, data jsonb,
        amount numeric, rate float8, grid int[], nested pair, span interval, at timestamptz,
        seal bytea, twice numeric GENERATED ALWAYS AS (amount * 2) STORED,
        kind int REFERENCES kinds ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE parts (id serial PRIMARY KEY, item int REFERENCES items ON DELETE CASCADE);
    CREATE TABLE notes (gone int, "w x" int);
    ALTER TABLE notes DROP gone;
    CREATE TABLE footnotes () INHERITS (notes);
    CREATE TABLE audit (id serial, what text);
    CREATE TABLE sales (id int, region int, item int REFERENCES items ON DELETE CASCADE,
        PRIMARY KEY (id, region)) PARTITION BY RANGE (region);
    CREATE TABLE sales_low PARTITION OF sales FOR VALUES FROM (MINVALUE) TO (2);
    CREATE TABLE sales_high (item int, region int NOT NULL, id int NOT NULL);
    ALTER TABLE sales ATTACH PARTITION sales_high FOR VALUES FROM (2) TO (MAXVALUE);
    INSERT INTO kinds VALUES (1, 'a'), (2, 'b'), (3, NULL);
    INSERT INTO items (t, doc, data, amount, rate, grid, nested, span, at, seal, kind) VALUES
        ('', 'null', NULL, 1.10, '-0', '[0:1]={1,NULL}', (NULL, NULL), '1 mon', 'infinity', '', 1),
        (NULL, NULL, 'null', 'NaN', 0.1::float8 + 0.2, '{}', NULL, '720 hours', now(), '\x00', 1),
        (E'"(,\\)\n', '{"b": 1,  "a":2, "b": 1e2}', '[1.50]', 1e-30, 5e-324, '{{1},{2}}',
         (1, '"'), '-1 day +1 sec', '0001-01-01 BC', '\xff', 2);
    INSERT INTO items (t) SELECT repeat(md5(n::text), n % 7) FROM generate_series(1, 2000) AS n;
    INSERT INTO parts (item) VALUES (3), (1), (1);
    INSERT INTO notes VALUES (2), (1), (1), (NULL);
    INSERT INTO footnotes VALUES (1);
    INSERT INTO sales VALUES (2, 1, 1), (1, 1, 2), (3, 3, 3);
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO audit (what) VALUES (TG_OP); RETURN NULL; END $$;
    CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON items
    FOR EACH ROW EXECUTE FUNCTION audit();
    CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON sales
    FOR EACH ROW EXECUTE FUNCTION audit();
    CREATE TRIGGER audit AFTER INSERT OR DELETE OR TRUNCATE ON parts EXECUTE FUNCTION audit();
"""
WRITES = [
    "INSERT INTO items (t, amount) VALUES ('new', {a})",
    "UPDATE items SET doc = data, data = doc WHERE id <= {a}",
    "UPDATE items SET amount = amount * 1.00, rate = rate + 0, grid = grid[1:] WHERE id = {a}",
    "UPDATE items SET t = repeat('x', 900 * {b}), span = justify_interval(span) WHERE id = {a}",
    "UPDATE items SET nested = NULL, at = now(), seal = 'x' WHERE id IN ({a}, 50 * {b})",
    "UPDATE items SET id = DEFAULT WHERE id = {a} + 3",
    "DELETE FROM items WHERE id = {a}",
    "INSERT INTO items (id) OVERRIDING SYSTEM VALUE VALUES ({a})",
    "UPDATE kinds SET id = {b} WHERE id = {a}",
    "DELETE FROM kinds WHERE id = {a}",
    "INSERT INTO parts (item) VALUES ({a})",
    "INSERT INTO parts VALUES ({a}, {b}) ON CONFLICT (id) DO UPDATE SET item = {b}",
    "INSERT INTO notes VALUES ({a}), ({b})",
    'UPDATE notes SET "w x" = {b} WHERE "w x" = {a}',
    'DELETE FROM notes WHERE "w x" = {a} OR "w x" IS NULL',
    "INSERT INTO sales VALUES ({a}, {b}, {a})",
    "UPDATE sales SET region = {b} WHERE id = {a}",
    "SAVEPOINT undone; DELETE FROM parts; ROLLBACK TO undone",
    "SELECT nextval('tickets'), setval('audit_id_seq', 9, {a} > 2)",
    "SET datestyle = german; SET extra_float_digits = -5; SET intervalstyle = sql_standard",
]
TABLE = "CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) VALUES (1), (2);"


@contextmanager
def trial(backend, given=None):
    database = backend.open(given or {})
    try:
        yield database
    finally:
        database.close()
        backend.release(database)


def identity(database):
    """It stays the same when a database is renamed."""
    return database.query("SELECT oid FROM pg_database WHERE datname = current_database()")[0][0]


def everything(url, places):
    """The brute-force reading, in the server's binary form, which the undo does not use."""
    with psycopg.connect(url) as db:
        found = {
            "triggers": db.execute("SELECT oid, tgenabled FROM pg_trigger ORDER BY 1").fetchall()
        }
        relations = db.execute(
            "SELECT oid::regclass::text, relkind FROM pg_class "
            "WHERE oid >= 16384 AND relkind IN ('r', 'S')"
        )
        for name, kind in relations:
            columns = "last_value, is_called" if kind == "S" else "record_send(r.*)"
            rows = db.execute(f"SELECT {'ctid, ' * places}{columns} FROM ONLY {name} r").fetchall()
            found[name] = rows if places else sorted(rows)
        return found


@pytest.mark.parametrize("small_table", [2**20, 100_000, -1], ids=["reload", "mixed", "patch"])
def test_after_any_writes_a_reused_copy_equals_the_template(start, monkeypatch, small_table):
    monkeypatch.setattr(heaps, "SMALL_TABLE_BYTES", small_table)
    monkeypatch.setattr(undo, "SMALL_TEMPLATE_BYTES", 0)
    monkeypatch.setattr(undo, "_MOST_GROWTH", float("inf"))
    backend, places = start(SCHEMA, ignore=["audit"]), small_table == 2**20
    with trial(backend) as database:
        first, copy = everything(database.url, places), identity(database)

    for seed in range(6):
        dice = random.Random(seed)
        given = {"items": [{"id": 2, "t": "given"}, {"id": 5000}], "notes": [{"w x": 7}]}
        with trial(backend, given if seed % 2 else None) as database:
            with closing(psycopg.connect(database.url)) as agent:
                for sql in dice.choices(WRITES, k=20):
                    with suppress(psycopg.IntegrityError), agent.transaction():
                        agent.execute(sql.format(a=dice.randint(1, 4), b=dice.randint(1, 4)))
                agent.execute("DELETE FROM notes")  # Never committed.
            assert database.poll()
        with trial(backend) as database:
            assert identity(database) == copy, seed
            assert everything(database.url, places) == first, seed
            if small_table > 0:
                assert database.query("SELECT label FROM kinds") == [["a"], ["b"], [None]]
            assert database.poll() == []


DOUBTS = [
    "ALTER TABLE t ADD c int",
    "CREATE INDEX ON t (n)",
    "CREATE TABLE checkpoints ()",
    "CREATE TEMP TABLE scratch ()",
    "DROP FUNCTION f",
    "CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 2'",
    "ALTER SEQUENCE t_id_seq INCREMENT 2",
    "GRANT SELECT ON t TO PUBLIC",
    "COMMENT ON TABLE t IS 'seen'",
    "TRUNCATE t",
    "ANALYZE t",
    "SELECT lo_create(0)",
    "REFRESH MATERIALIZED VIEW CONCURRENTLY totals",
    "ALTER TABLE t DISABLE TRIGGER USER; DELETE FROM t; ALTER TABLE t ENABLE TRIGGER USER",
    "DELETE FROM t; TRUNCATE _everyrun.log",
    "DROP SCHEMA _everyrun CASCADE",
    "INSERT INTO of_an_extension VALUES (1)",
    "INSERT INTO ruled VALUES (1)",
    "ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'",
    "ALTER ROLE CURRENT_USER IN DATABASE {name} SET search_path = nowhere",
    "ALTER DATABASE {name} CONNECTION LIMIT 50",
    "COMMENT ON DATABASE {name} IS 'seen'",
    "BEGIN; DELETE FROM t; PREPARE TRANSACTION '{name}'",
]


def test_each_doubt_gives_a_fresh_copy(start, role):
    backend = start(f"""{TABLE}
        CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE MATERIALIZED VIEW totals AS SELECT sum(n) FROM t;
        CREATE UNIQUE INDEX ON totals (sum);
        CREATE EXTENSION tcn; CREATE TABLE of_an_extension (n int);
        ALTER EXTENSION tcn ADD TABLE of_an_extension;
        CREATE TABLE ruled (n int); CREATE RULE keep AS ON DELETE TO ruled DO INSTEAD NOTHING""")
    can_prepare = role.admin("SHOW max_prepared_transactions") != [("0",)]
    kept = role.databases()
    for sql in DOUBTS if can_prepare else DOUBTS[:-1]:
        with trial(backend) as database, psycopg.connect(database.url, autocommit=True) as db:
            db.execute(sql.format(name=db.info.dbname))
        assert role.databases() == kept, sql
    with trial(backend) as database, database.transaction() as db:
        db.execute("DELETE FROM t")
    assert len(role.databases()) == len(kept) + 1


@pytest.mark.parametrize(
    "setup",
    [
        "SELECT lo_create(0)",
        "ALTER TABLE t ADD CHECK (n > 1) NOT VALID",
        "CREATE TABLE big AS SELECT id, repeat('x', 900) FROM t, generate_series(1, 700);"
        "ALTER TABLE big ADD FOREIGN KEY (id) REFERENCES t",
    ],
    ids=["large objects", "rows that cannot be reloaded", "a small template's order is at risk"],
)
def test_a_template_that_cannot_be_restored_exactly_is_copied(start, role, setup):
    backend = start(TABLE + setup)
    kept = role.databases()
    with trial(backend) as database, database.transaction() as db:
        assert db.execute("UPDATE t SET n = 5").rowcount == 2
    assert role.databases() == kept


@pytest.mark.parametrize(
    "writes",
    [
        "UPDATE u SET n = 3 WHERE n = 1; UPDATE u SET n = 1 WHERE n = 2;"
        "UPDATE u SET n = 2 WHERE n = 3",
        "UPDATE u SET id = 9 WHERE id = 1",
        "INSERT INTO v SELECT 2 FROM generate_series(1, 500)",
    ],
    ids=["refused", "a cascade would take other rows", "bloated"],
)
def test_a_copy_whose_undo_fails_is_dropped(start, role, monkeypatch, writes):
    monkeypatch.setattr(heaps, "SMALL_TABLE_BYTES", -1)
    monkeypatch.setattr(undo, "SMALL_TEMPLATE_BYTES", 0)
    backend = start("""
        CREATE TABLE u (id int PRIMARY KEY, n int UNIQUE, code int UNIQUE);
        CREATE TABLE v (code int REFERENCES u (code) ON DELETE CASCADE);
        INSERT INTO u VALUES (1, 1, 1), (2, 2, 2); INSERT INTO v VALUES (1)""")
    kept = role.databases()
    with trial(backend) as database, database.transaction() as db:
        db.execute(writes)
    assert role.databases() == kept


def test_a_hung_tools_copy_is_dropped(start, role):
    backend = start(TABLE)
    kept = role.databases()
    with trial(backend) as database:
        database.interrupt()
    assert role.databases() == kept


def test_the_last_trial_cannot_reach_its_copy_once_it_is_reused(start, role):
    backend = start(TABLE)
    with trial(backend) as old:
        copy, agent = identity(old), psycopg.connect(old.url)
        agent.execute("SELECT pg_advisory_lock(1); UPDATE t SET n = 9")
        with old.transaction() as db:
            db.execute("SET search_path = nowhere; INSERT INTO public.t DEFAULT VALUES")
    with trial(backend) as new, closing(agent):
        assert identity(new) == copy
        with pytest.raises(psycopg.OperationalError):
            agent.commit()
        with pytest.raises(psycopg.OperationalError, match="does not exist"):
            psycopg.connect(old.url)
        with new.transaction() as db:
            assert db.execute("SELECT pg_try_advisory_lock(1)").fetchall() == [(True,)]
            db.execute("INSERT INTO t DEFAULT VALUES")
        assert list(map(str, new.poll())) == ["insert t: id=3, n=null"]
        assert not new._tracker._scanning
    assert len(role.databases()) == 3  # The template, the spare, and the one in the pool.
    sessions = "SELECT FROM pg_stat_activity WHERE datid = %s AND usesysid IS NOT NULL"
    assert any(not role.admin(sessions, copy) for _ in range(500))  # A session ends a moment late.
    backend.stop()
    assert role.databases() == []
