"""Building the template, and being a good guest on the server."""

import subprocess
import sys
import time
from contextlib import closing

import psycopg
import pytest
import sqlalchemy
from support.postgres import program
from support.suites import cli, write_suite

from everyrun.backends.postgres.address import Address
from everyrun.backends.postgres.backend import PostgresBackend
from everyrun.backends.postgres.server import PostgresServer, database_name
from everyrun.backends.setup import CopiedDatabase, CsvFile
from everyrun.processes import Command
from everyrun.processes.environment.variables import Variables
from everyrun.records import Ignored, InputError

TABLE = "CREATE TABLE t (id serial PRIMARY KEY, n int)"


def refusal(tmp_path, role, setup="[schema.sql]", url="${POSTGRES_URL}", kept=(), **files):
    """The message of a run that must stop before any trial, and leave nothing behind."""
    suite = f"backend:\n  type: postgres\n  url: {url}\n  setup: {setup}\n"
    folder = write_suite(
        tmp_path, suite_yaml=f"{suite}tools: [tools.py]\ntasks: [tasks.yaml]", **files
    )
    result = cli("run", folder, "--agent", "noop")
    assert result.status == 2
    assert result.err.count("error:") == 1
    assert role.password not in result.err + result.out
    assert role.databases() == list(kept)
    return result.err


def test_a_wrong_url_gets_one_message(tmp_path, role):
    message = refusal(tmp_path, role, url=role.url_of("nowhere"))
    assert "suite.yaml:3: cannot connect to" in message
    assert 'database "nowhere" does not exist' in message
    assert "NO_SUCH_URL is not set" in refusal(tmp_path, role, url="${NO_SUCH_URL}")


@pytest.mark.parametrize("password", ["hun@ter", "hun/ter", "hun%ter", "hun/te?r"])
def test_a_password_that_breaks_the_url_is_not_quoted(password):
    with pytest.raises(InputError, match="percent-encode") as raised:
        Address.parse(f"postgresql://me:{password}@127.0.0.1/db")
    assert "hun" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("postgres://a:p%40ss@127.0.0.1:5/d", "postgresql://a:p%40ss@127.0.0.1:5/d"),
        ("postgresql+asyncpg://[::1]/d?sslmode=require", "postgresql://[::1]/d?sslmode=require"),
        ("postgresql://a@/d?host=/tmp/sockets", "postgresql://a@/d?host=/tmp/sockets"),
    ],
)
def test_urls_keep_their_meaning(given, url):
    assert Address.parse(given).url == url
    assert sqlalchemy.make_url(url).database == "d"


def test_a_missing_privilege_gets_one_message(tmp_path, role):
    role.admin(f"ALTER ROLE {role.name} NOCREATEDB")
    assert f'ALTER ROLE "{role.name}" CREATEDB' in refusal(tmp_path, role)


def test_a_failing_migration_gets_one_message(tmp_path, role):
    script = "import os, sys; sys.exit('no revision for ' + os.environ['DATABASE_URL'])"
    message = refusal(tmp_path, role, "[{command: [python, up.py]}]", up_py=script)
    assert "suite.yaml:4: the setup command `python up.py` exited with status 1" in message
    assert "no revision for postgresql://" in message


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"{TABLE};\nSELECT 1,\n  nope FROM t;", "schema.sql:3: PostgreSQL refused this statement"),
        (f"{TABLE};\n\\connect postgres\n", "schema.sql:2: \\connect is a command of psql"),
        ("-- nothing", "the setup made no table"),
    ],
)
def test_a_bad_script_is_refused_at_its_line(tmp_path, role, script, message):
    assert message in refusal(tmp_path, role, schema_sql=script)


def test_scripts_are_split_as_psql_splits_them(copy):
    database = copy(
        """\\restrict key
        BEGIN; /* a; /* nested; */ it's */ CREATE TABLE t (s text); END; -- don't; stop
        CREATE FUNCTION f() RETURNS text LANGUAGE sql AS $body$ SELECT $$a;b$$; $body$;
        CREATE FUNCTION g() RETURNS text BEGIN ATOMIC SELECT CASE WHEN true THEN '%s' END; END;
        CREATE INDEX CONCURRENTLY ON t (s);
        COPY t (s) FROM stdin;\nit's; copied\n\\N\n\\.
        INSERT INTO t VALUES (f()), (g()), (E'\\';'), ('\\')"""
    )
    assert [row["s"] for row in database.rows("t", {})] == [
        *("it's; copied", None, "a;b", "%s", "';", "\\")
    ]


def test_csv_rows_take_their_columns_types(copy, start, tmp_path):
    table = "CREATE TABLE t (id serial PRIMARY KEY, ok bool, day date, tags text[], data jsonb)"
    file = tmp_path / "t.csv"
    file.write_text('id,ok,day,tags,data\n4,TRUE,2026-03-01,"{a,b}","{""a"": 1}"\n5,,,,\n')
    database = start(table, CsvFile(file)).open({"t": [{"ok": False}]})
    with closing(database):
        assert database.query("SELECT * FROM t WHERE ok IS NOT NULL ORDER BY id") == [
            [4, True, "2026-03-01", ["a", "b"], {"a": 1}],
            [6, False, None, None, None],
        ]
    file.write_text("id,day\n1,01/02/2026\n")
    with pytest.raises(InputError, match=r't.csv:2: "01/02/2026" in t.day is ambiguous'):
        start(table, CsvFile(file))


@pytest.mark.each_postgres
def test_a_copy_only_reads_its_source_and_minds_no_open_connection(role, tmp_path, cleanup):
    source = role.create_database(
        name := f"{role.name}_shop",
        "CREATE SCHEMA app; CREATE TABLE app.t (id serial PRIMARY KEY); "
        f"INSERT INTO app.t DEFAULT VALUES; ALTER DATABASE {name} SET search_path = app, public",
    )
    busy = cleanup.enter_context(closing(psycopg.connect(source)))
    busy.execute("INSERT INTO t VALUES (50)")
    role.admin(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    backend = PostgresBackend(source.replace(f"/{name}", "/postgres"), [CopiedDatabase(source)])
    backend.start(tmp_path, Ignored())
    with closing(backend.open({})) as database:
        with database.transaction() as db:
            db.execute("INSERT INTO t DEFAULT VALUES")
        assert database.rows("app.t", {}) == [{"id": 1}, {"id": 2}]
    backend.stop()
    assert role.databases() == [name]
    assert busy.execute("SELECT id FROM t ORDER BY id").fetchall() == [(1,), (50,)]


def test_a_dump_by_a_newer_pg_dump_is_restored(role, start, tmp_path, monkeypatch):
    """pg_dump 17 sets a parameter that an older server does not know."""
    source = role.create_database(f"{role.name}_shop", "CREATE TABLE copied ()")
    (newer := tmp_path / "pg_dump").write_text(
        "#!/bin/sh\nfor a; do case $a in --file=*) f=${a#*=};; esac; done\n"
        f'{program("pg_dump")} "$@" && sed -i "2i SET transaction_timeout = 0;" "$f"'
    )
    newer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    backend = start(f"SET transaction_timeout = 0;\n{TABLE}", CopiedDatabase(source))
    assert list(backend.schema) == ["copied", "t"]


def test_a_copy_goes_although_the_agent_left_a_pool_open(start, role):
    backend = start(TABLE)
    database = backend.open({})
    engine = sqlalchemy.create_engine(database.url)
    held = engine.connect()
    held.exec_driver_sql("INSERT INTO t (n) VALUES (1)")
    assert database.poll() == []
    database.close()
    backend.release(database)
    assert database.address.parts["dbname"] not in role.databases()
    held.invalidate()
    engine.dispose()


def test_capacity_follows_the_connection_limit(start, role):
    role.admin(f"ALTER ROLE {role.name} CONNECTION LIMIT 20")
    backend = start(TABLE)
    assert (backend.capacity, backend.connections) == (2, 8)
    assert 2**22 < backend.copy_bytes < 2**24
    role.admin(f"ALTER ROLE {role.name} CONNECTION LIMIT 6")
    with pytest.raises(InputError, match="a trial needs 8"):
        start(TABLE)


def test_a_database_that_autovacuum_is_working_in_is_still_dropped(role, cleanup):
    def configure(change):
        role.admin(f"ALTER SYSTEM {change}")
        role.admin("SELECT pg_reload_conf()")

    configure("SET autovacuum_naptime = 1")
    cleanup.callback(configure, "RESET autovacuum_naptime")
    server = PostgresServer(Address.parse(role.url))
    with server.create().open() as db:
        slowly = "autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1"
        db.execute(f"CREATE TABLE t WITH ({slowly}) AS SELECT generate_series(1, 50000)")
    for _ in range(200):
        if role.admin("SELECT 1 FROM pg_stat_activity WHERE query ~ '^autovacuum.*public.t$'"):
            break
        time.sleep(0.2)
    else:
        pytest.skip("autovacuum did not start.")
    server.close()
    assert role.databases() == []


def test_the_sweep_takes_a_crashed_runs_databases_and_no_others(role, cleanup):
    crash = (
        "import os; from everyrun.backends.postgres import server;"
        "from everyrun.backends.postgres.address import Address;"
        "run = server.PostgresServer(Address.parse(os.environ['POSTGRES_URL']));"
        "run.create(); os._exit(0)"
    )
    live = PostgresServer(Address.parse(role.url))
    cleanup.callback(live.close)
    live.create()
    for look_alike in (f"everyrun_{'a' * 15}_{'0' * 8}_0", f"{database_name('b' * 15, 0)}_kept"):
        role.create_database(look_alike)
    kept = role.databases()
    subprocess.run([sys.executable, "-c", crash], check=True)
    assert len(role.databases()) == len(kept) + 1
    PostgresServer(Address.parse(role.url)).close()
    assert role.databases() == kept
    with pytest.raises(ValueError, match="did not create"):
        live.drop(live.address.at(look_alike))


@pytest.mark.parametrize(
    "statement",
    [
        "DROP DATABASE IF EXISTS {};",  # How `pg_dump --clean --create` begins.
        "alter /* it */ database {} rename to gone;",
        "CREATE DATABASE {}_too;",
    ],
)
def test_a_script_cannot_touch_another_database(tmp_path, role, statement):
    role.create_database(name := f"{role.name}_shop")
    script = f"{TABLE};\n{statement.format(name)}\n"
    assert "schema.sql:2: " in refusal(tmp_path, role, kept=[name], schema_sql=script)


def test_a_command_is_pointed_away_from_the_database_of_our_environment(
    tmp_path, role, start, monkeypatch
):
    own = role.create_database(name := f"{role.name}_shop")
    parts = Address.parse(own).parts
    monkeypatch.setenv("PGDATABASE", name)
    env = {f"PG{key.upper()}": parts[key] for key in ("host", "port", "user", "password")}
    migrate = "import psycopg; psycopg.connect(autocommit=True).execute('CREATE TABLE made ()')"
    command = Command(("python", "-c", migrate), tmp_path, env, variables=Variables("postgres"))
    assert "made" in start(TABLE, command).schema
    with psycopg.connect(own) as db:
        assert db.execute("SELECT to_regclass('made')").fetchall() == [(None,)]


def test_the_password_of_a_client_key_is_not_shown():
    address = Address.parse("postgresql://me:hunter2@127.0.0.1/db?sslpassword=hunter3")
    assert address.without_password().url == "postgresql://me@127.0.0.1/db"
    assert "hunter3" not in address.scrub(f"no revision for {address.url}")
