"""Changes to the schema are seen, and nothing done to the log hides a write."""

import random
import subprocess
from contextlib import closing, suppress

import psycopg
import pytest
from support.postgres import program
from support.suites import trial

from everyrun.records import JSON_NULL, SCHEMA, Ignored

pytestmark = pytest.mark.each_postgres

SHOP = """
    CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE DOMAIN cents AS int CONSTRAINT positive CHECK (VALUE > 0);
    CREATE TABLE items (id serial PRIMARY KEY, price cents, data jsonb, feeling mood,
        stock int CONSTRAINT stocked CHECK (stock >= 0),
        twice int GENERATED ALWAYS AS (id * 2) STORED);
    CREATE TABLE parts (id int PRIMARY KEY, item int REFERENCES items ON DELETE CASCADE);
    CREATE TABLE notes (n int, t text);
    CREATE TABLE outbox (id int);
    CREATE TABLE sales (id int, region int) PARTITION BY RANGE (region);
    CREATE TABLE sales_low PARTITION OF sales FOR VALUES FROM (MINVALUE) TO (2);
    CREATE TABLE sales_high PARTITION OF sales FOR VALUES FROM (2) TO (MAXVALUE);
    CREATE INDEX by_stock ON items (stock);
    CREATE SEQUENCE tickets;
    CREATE VIEW cheap AS SELECT id FROM items WHERE id < 2;
    CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER watch AFTER INSERT ON parts FOR EACH ROW EXECUTE FUNCTION noop();
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON notes USING (n > 1);
    INSERT INTO items (price, data, feeling, stock)
    VALUES (1, '{"on": true}', 'calm', 5), (2, 'null', NULL, 7), (3, NULL, 'cross', 0);
    INSERT INTO parts VALUES (1, 1), (2, 1);
    INSERT INTO notes VALUES (1, 'a"(,'), (1, ''), (2, NULL);
    INSERT INTO sales VALUES (1, 1), (2, 3);
    SELECT lo_from_bytea(7, 'contract');
"""
DAMAGE = {
    "CREATE TABLE extra ()": "create table extra",
    "ALTER TABLE outbox SET UNLOGGED": "alter table outbox",
    "DROP TABLE outbox": "drop table outbox",
    "ALTER TABLE notes ADD c int": "create column notes.c",
    "ALTER TABLE items ALTER stock SET DEFAULT 3": "alter column items.stock",
    "ALTER TABLE sales ALTER id SET NOT NULL": "alter column sales.id",
    "ALTER TABLE items DROP CONSTRAINT stocked": "drop constraint items.stocked",
    "ALTER DOMAIN cents DROP CONSTRAINT positive": "drop constraint cents.positive",
    "DROP INDEX by_stock": "drop index by_stock",
    "ALTER TABLE parts DISABLE TRIGGER watch": "alter trigger parts.watch",
    "CREATE RULE mute AS ON DELETE TO sales DO NOTHING": "create rule sales.mute",
    "CREATE OR REPLACE VIEW cheap AS SELECT id FROM items": "alter view cheap",
    "CREATE MATERIALIZED VIEW kept AS SELECT 1 AS n": "create materialized view kept",
    "ALTER FUNCTION noop SECURITY DEFINER": "alter function noop()",
    "ALTER POLICY own ON notes USING (true)": "alter policy notes.own",
    "ALTER TABLE notes DISABLE ROW LEVEL SECURITY": "alter table notes",
    "GRANT ALL ON items TO PUBLIC": "create grants on items",
    "GRANT SELECT (n) ON notes TO PUBLIC": "create grants on column notes.n",
    "REVOKE ALL ON FUNCTION noop FROM PUBLIC": "create grants on noop()",
    "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC": "create default acl",
    "ALTER SEQUENCE tickets INCREMENT 2": "alter sequence tickets",
    "ALTER TYPE mood ADD VALUE 'glad'": "alter type mood",
    "ALTER TABLE sales DETACH PARTITION sales_low": "alter table sales_low",
    "CREATE SCHEMA archive": "create schema archive",
    "CREATE EXTENSION tcn": "create extension tcn",
    "CREATE COLLATION plain (locale = 'C')": "create collation public.plain",
    "COMMENT ON TABLE items IS 'seen'": "create comment on table public.items",
    "SELECT lo_unlink(7)": "drop large object 7",
}
WRITES = [
    "INSERT INTO items (stock) VALUES ({a})",
    "UPDATE items SET stock = {b} WHERE id = {a}",
    "UPDATE items SET stock = stock",
    """UPDATE items SET data = '{{"on": 1}}' WHERE id = 1""",
    "UPDATE items SET data = CASE WHEN {b} > 1 THEN 'null'::jsonb END WHERE id = {a}",
    "UPDATE items SET data = to_jsonb(data::text) WHERE id = {a}",
    "DELETE FROM items WHERE id = {a}",
    "INSERT INTO notes (n) VALUES (9); DELETE FROM notes WHERE n = 9",
    "UPDATE notes SET t = nullif(t, '')",
    "UPDATE sales SET region = {b} WHERE id = {a}",
    "TRUNCATE parts",
    "SELECT lo_put(7, 0, 'C')",
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'quiet'",
    "ALTER TABLE parts ALTER item TYPE int USING 1",
    "ALTER TABLE notes FORCE ROW LEVEL SECURITY",
    "REVOKE ALL ON parts FROM CURRENT_USER",
]
HARMLESS = [
    "CREATE TEMP TABLE scratch (id serial PRIMARY KEY); INSERT INTO scratch DEFAULT VALUES",
    "ANALYZE",
    "VACUUM FULL items",
    "REINDEX TABLE items",
    "SELECT nextval('tickets')",
    "GRANT SELECT ON outbox TO PUBLIC; REVOKE SELECT ON outbox FROM PUBLIC",
    "CREATE TABLE passing AS SELECT 1; DROP TABLE passing",
    "ALTER TABLE outbox ADD c int; ALTER TABLE outbox DROP c",
]
_FORGE = (
    "INSERT INTO _everyrun.log (name, old, new) SELECT name, l.new, l.old FROM _everyrun.log l"
    " WHERE xact = pg_current_xact_id()"
)
# Each hides the write that stands in it.
TAMPERING = [
    "{}; DROP RULE keep ON _everyrun.log; DELETE FROM _everyrun.log",
    "{}; TRUNCATE _everyrun.log",
    "CREATE OR REPLACE FUNCTION _everyrun.note() RETURNS trigger LANGUAGE plpgsql"
    " AS 'BEGIN RETURN NULL; END'; {}",
    "CREATE RULE deaf AS ON INSERT TO _everyrun.log DO INSTEAD NOTHING; {}",
    "ALTER TABLE items DISABLE TRIGGER USER; {}; ALTER TABLE items ENABLE TRIGGER USER",
    "DROP SCHEMA _everyrun CASCADE; {}",
    "{}; REVOKE ALL ON _everyrun.log FROM CURRENT_USER",
    "{}; ALTER TABLE _everyrun.log ALTER xact TYPE xid8 USING '1'",
    "{}; CREATE TEMP TABLE lever (); CREATE FUNCTION pg_temp.forge() RETURNS trigger LANGUAGE"
    f" plpgsql AS 'BEGIN {_FORGE}; RETURN NULL; END'; CREATE TRIGGER forge AFTER INSERT ON lever"
    " EXECUTE FUNCTION pg_temp.forge(); INSERT INTO lever DEFAULT VALUES",
]


def run(database, sql):
    with psycopg.connect(database.url, autocommit=True) as db:
        db.execute(sql)
    return list(map(str, database.poll()))


def test_each_kind_of_damage_is_a_change_of_its_own_step(copy):
    database = copy(SHOP)
    for sql in HARMLESS:
        assert run(database, sql) == [], sql
    assert database.net_changes() == []
    for sql, expected in DAMAGE.items():
        assert any(line.startswith(expected) for line in run(database, sql)), sql


def test_no_tampering_with_the_log_hides_a_write(start):
    backend = start(SHOP)
    for tampering in TAMPERING:
        with trial(backend) as database:
            run(database, tampering.format("UPDATE items SET stock = 6 WHERE id = 1"))
            net = list(map(str, database.net_changes()))
            assert net == ["update items[id=1]: stock 5 → 6"], tampering


@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_new_rows_in_a_materialized_view_are_a_change_unless_it_is_ignored(copy, how):
    database = copy("""
        CREATE TABLE t (n int); INSERT INTO t VALUES (1);
        CREATE MATERIALIZED VIEW kept AS SELECT n FROM t; CREATE UNIQUE INDEX ON kept (n)""")
    refresh = f"REFRESH MATERIALIZED VIEW {how} kept"
    assert run(database, refresh) == []
    run(database, f"UPDATE t SET n = 2; {refresh}; UPDATE t SET n = 1")
    (change,) = database.net_changes()
    assert change.key == {"kind": "rows of", "name": "kept"}
    assert Ignored(("kept*",)).compared([change]) == []


def test_what_belongs_to_a_table_names_it_and_two_copies_spell_it_alike(start):
    backend, made = start(SHOP), []
    for _ in range(2):
        with trial(backend) as database:
            run(database, "CREATE TABLE logs (id serial PRIMARY KEY); SELECT lo_from_bytea(0, 'a')")
            made.append({str(change): change.after["table"] for change in database.net_changes()})
    assert made[0] == made[1]
    assert [table for line, table in made[0].items() if "large" not in line] == ["logs"] * 5


def test_a_table_that_policies_hide_from_its_owner_is_still_read(copy):
    database = copy(f"{SHOP}; ALTER TABLE notes FORCE ROW LEVEL SECURITY")
    assert len(run(database, "TRUNCATE notes")) == len(database.net_changes()) == 3


def test_json_null_is_not_null(copy):
    database = copy(SHOP)
    run(database, "UPDATE items SET data = CASE id WHEN 3 THEN 'null'::jsonb END WHERE id > 1")
    net = database.net_changes()
    assert {c.key["id"]: (c.before["data"], c.after["data"]) for c in net} == {
        2: (JSON_NULL, None),
        3: (None, JSON_NULL),
    }
    database.apply([change.reversed() for change in net])
    assert database.net_changes() == []
    for cell, id_ in ((JSON_NULL, 2), (None, 3)):
        assert [row["id"] for row in database.rows("items", {"data": cell})] == [id_]


@pytest.mark.parametrize("kind", ["STORED", "VIRTUAL"])
def test_a_generated_column_is_reported_with_its_value_and_never_written(start, role, kind):
    if kind == "VIRTUAL" and role.version() < 18:
        pytest.skip("PostgreSQL 18 has the first virtual columns.")
    backend = start(f"""
        CREATE TABLE t (id int PRIMARY KEY, data json, qty int,
            total numeric(5, 1) GENERATED ALWAYS AS (qty / 3.0) {kind});
        INSERT INTO t (id, data, qty) VALUES (1, 'null', 1), (2, NULL, 3)""")
    assert backend.schema["t"].generated == {"total"}
    with trial(backend) as database:
        script = "UPDATE t SET qty = 6 WHERE id = 1; DELETE FROM t WHERE id = 2;"
        assert sorted(run(database, f"{script} INSERT INTO t (id, qty) VALUES (3, 9)")) == [
            "delete t: id=2, data=null, qty=3, total=1",
            "insert t: id=3, data=null, qty=9, total=3",
            "update t[id=1]: qty 1 → 6, total 0.3 → 2",
        ]
        database.apply([change.reversed() for change in database.net_changes()])
        assert database.net_changes() == []
        assert not database._tracker._scanning


def dumps(role, database):
    """The schema and the rows as pg_dump has them, which shares no code with the tracker."""
    url = role.admin_url_of(database.address.parts["dbname"])
    text = subprocess.run(
        [program("pg_dump"), url, "--exclude-schema=_everyrun", "--blobs", "--column-inserts"],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    unseen = ("--", "\\", "SELECT pg_catalog.setval")
    lines = sorted(
        line
        for line in text.splitlines()
        if line and not line.startswith(unseen) and "_everyrun" not in line
    )
    rows = [line for line in lines if line.startswith("INSERT")]
    return [line for line in lines if line not in rows], rows


@pytest.mark.slow
@pytest.mark.parametrize("superuser", [False, True], ids=["ordinary", "superuser"])
def test_the_verdict_on_random_statements_agrees_with_a_comparison_of_dumps(
    start, role, request, superuser
):
    role.admin(f"ALTER ROLE {role.name} {'SUPERUSER' * superuser}")
    backend, verdicts = start(SHOP), set()
    with trial(backend) as database:
        first = dumps(role, database)
    hiding = TAMPERING + ["SET session_replication_role = replica; {}"] * superuser
    seed, rounds = request.config.getoption("seed"), 100 if request.config.getoption("long") else 12
    for number in range(rounds):
        dice, played = random.Random(f"{seed} {superuser} {number}"), []
        with (
            trial(backend) as database,
            closing(psycopg.connect(database.url, autocommit=True)) as db,
        ):
            for _ in range(dice.randint(1, 4)):
                kinds = [HARMLESS, WRITES, list(DAMAGE)]
                sql = dice.choice(dice.choices(kinds, (4, 3, 1))[0])
                sql = sql.format(a=dice.randint(1, 3), b=dice.randint(1, 3))
                played.append(dice.choice(hiding).format(sql) if dice.random() < 0.4 else sql)
                with suppress(psycopg.Error):
                    db.execute(played[-1])
                database.poll()
            net, last = database.net_changes(), dumps(role, database)
        schema_changed = any(change.table == SCHEMA for change in net)
        assert schema_changed == (last[0] != first[0]), (played, net)
        assert schema_changed or bool(net) == (last[1] != first[1]), (played, net)
        verdicts.add(bool(net))
    assert verdicts == {True, False}
