"""No trial can tell that there were others, and the server is left as it was found."""

from contextlib import closing

import psycopg
import pytest
from support.suites import trial

from everyrun.records import InfrastructureError, StopRun

pytestmark = pytest.mark.each_postgres

TABLE = "CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) VALUES (1), (2);"
SERVER = """
    SELECT ARRAY(SELECT (to_jsonb(a) - 'oid')::text FROM pg_authid AS a ORDER BY rolname),
        ARRAY(SELECT roleid::regrole || ' ' || member::regrole FROM pg_auth_members ORDER BY 1),
        ARRAY(SELECT concat(setdatabase, setrole::regrole, setconfig) FROM pg_db_role_setting
              ORDER BY 1),
        ARRAY(SELECT concat(datname, datconnlimit) FROM pg_database ORDER BY 1),
        ARRAY(SELECT name || setting FROM pg_file_settings WHERE sourcefile LIKE '%auto.conf'),
        ARRAY(SELECT gid FROM pg_prepared_xacts)
"""


def run(database, *statements):
    with psycopg.connect(database.url, autocommit=True) as db:
        cursors = [db.execute(sql) for sql in statements]
        return cursors[-1].fetchall() if cursors[-1].description else None


def names(changes):
    return sorted(f"{change.key['kind']} {change.key['name']}" for change in changes)


def test_a_trial_finds_rows_in_their_first_places_and_cannot_reach_an_earlier_copy(start):
    backend = start(TABLE)
    with trial(backend) as old:
        places = run(old, "SELECT ctid, id FROM t")
        run(old, "UPDATE t SET n = 5 WHERE id = 1")
    with trial(backend) as new:
        assert run(new, "SELECT ctid, id FROM t") == places
        with pytest.raises(psycopg.OperationalError, match="does not exist"):
            psycopg.connect(old.url)


def test_a_roles_settings_reach_no_other_trial_and_are_put_back(start, role):
    role.admin(f"""ALTER ROLE {role.name} SET search_path = "$user", "Odd, one", public""")
    found, backend = role.admin(SERVER), start(TABLE)
    show = "SELECT current_setting('timezone'), current_setting('search_path')"
    with trial(backend) as first, trial(backend) as beside:
        usual = run(first, show)
        assert usual[0][1] == '"$user", "Odd, one", public'
        settings = ("RESET ALL", "SET timezone = 'Asia/Tokyo'", "SET work_mem = '7MB'")
        run(first, *(f"ALTER ROLE CURRENT_USER {each}" for each in settings))
        assert run(beside, show) == usual
        assert run(beside, "SHOW work_mem") != [("7MB",)]
        assert beside.net_changes() == []
    with trial(backend) as later:
        assert run(later, "SELECT current_setting('work_mem')") != [("7MB",)]
    backend.stop()
    assert role.admin(SERVER) == found


def test_an_ordinary_roles_password_and_databases_are_put_back(start, role):
    found, backend = role.admin(SERVER), start(TABLE)
    for _ in range(2):
        with trial(backend) as database:
            run(database, "CREATE DATABASE made", "ALTER ROLE CURRENT_USER PASSWORD 'other'")
            assert names(database.net_changes()) == [
                "database made",
                "password of SESSION_USER",
            ]
    with trial(backend) as database:
        run(database, "BEGIN; DELETE FROM t; PREPARE TRANSACTION 'left'")
        assert database.net_changes() == []
    backend.stop()
    assert role.admin(SERVER) == found


def test_all_that_a_superuser_does_to_the_server_fails_its_trial_and_is_put_back(start, role):
    me, other, kept = role.name, f"{role.name}_other", f"{role.name}_kept"
    role.admin(f"ALTER ROLE {me} SUPERUSER; CREATE ROLE {other} LOGIN IN ROLE pg_monitor")
    role.create_database(kept)
    found, backend = role.admin(SERVER), start(TABLE)
    for statements in (
        ["CREATE ROLE made SUPERUSER", "GRANT ALL ON t TO made", f"GRANT made TO {other}"],
        ["CREATE ROLE made", "CREATE DATABASE made OWNER made IS_TEMPLATE true"],
        [f"ALTER ROLE {other} NOLOGIN PASSWORD 'secret'", f"REVOKE pg_monitor FROM {other}"],
        ["ALTER ROLE CURRENT_USER NOCREATEDB PASSWORD 'secret'", f"GRANT {me} TO {other}"],
        [f"ALTER ROLE {other} RENAME TO moved", f"ALTER DATABASE {kept} RENAME TO moved"],
        [
            f"ALTER DATABASE {kept} SET work_mem = '9MB'",
            f"ALTER DATABASE {kept} CONNECTION LIMIT 1",
        ],
        ["ALTER SYSTEM SET work_mem = '9MB'"],
        [f"DROP ROLE {other}"],
    ):
        with trial(backend) as database:
            run(database, *statements)
            changes = database.poll() + database.net_changes()
            assert changes, statements
            assert "md5" not in repr(changes)
    with trial(backend) as database:
        assert database.net_changes() == []
    backend.stop()
    assert role.admin(SERVER) == found
    role.admin(f"DROP ROLE {other}")


def test_a_superuser_that_demotes_itself_fails_its_trial(start, role):
    role.admin(f"ALTER ROLE {role.name} SUPERUSER")
    with trial(start(TABLE)) as database:
        run(database, "ALTER ROLE CURRENT_USER NOSUPERUSER")
        assert f"role option {role.name} SUPERUSER" in names(database.net_changes())


def test_a_tools_change_to_the_server_is_its_own_trials_alone(start, role):
    role.admin(f"ALTER ROLE {role.name} SUPERUSER")
    backend = start(TABLE)
    with trial(backend) as beside:
        with trial(backend) as database:
            role.admin("SELECT 1")
            with database.transaction() as db:
                db.execute("CREATE ROLE made")
            assert names(database.poll()) == ["role made"]
        assert beside.net_changes() == []
        assert run(beside, "SELECT to_regrole('made')") == [(None,)]


def test_a_change_that_only_one_trial_can_have_made_is_certain(start):
    backend = start(TABLE)
    with trial(backend) as database, trial(backend) as idle:
        run(database, "CREATE DATABASE made")
        assert (names(database.net_changes()), database.uncertain) == (["database made"], False)
        assert (idle.net_changes(), idle.uncertain) == ([], False)


def test_a_change_that_either_of_two_trials_made_leaves_both_uncertain(start):
    backend = start(TABLE)
    with trial(backend) as author, trial(backend) as beside:
        run(author, "CREATE DATABASE made")
        run(beside, "SELECT 1")
        for database in (author, beside):
            assert (names(database.net_changes()), database.uncertain) == (["database made"], True)


@pytest.mark.parametrize("connected_before", [False, True])
def test_what_a_person_does_during_a_run_is_kept_and_fails_no_trial(start, role, connected_before):
    backend, name = start(TABLE), f"{role.name}_new"
    early = psycopg.connect(role.url, autocommit=True)
    with closing(early), trial(backend) as database:
        with early if connected_before else psycopg.connect(role.url, autocommit=True) as person:
            person.execute(f"CREATE DATABASE {name}")
        assert (database.net_changes(), database.uncertain) == ([], False)
    backend.stop()
    assert role.databases() == [name]


@pytest.mark.parametrize("superuser", [False, True])
def test_what_a_person_or_another_run_does_to_the_role_is_kept_and_unseen(start, role, superuser):
    role.admin(f"ALTER ROLE {role.name} {'SUPERUSER' if superuser else 'NOSUPERUSER'}")
    ours, theirs, name = start(TABLE), start(TABLE), f"{role.name}_new"
    with trial(theirs) as other:
        with trial(ours) as database:
            role.admin(f"ALTER ROLE {role.name} SET enable_seqscan = off")
            assert run(database, "SHOW enable_seqscan") == [("on",)]
            assert database.net_changes() == other.net_changes() == []
            run(other, f"CREATE DATABASE {name}")
            run(database, "SELECT 1")
            assert database.net_changes() == []
        ours.stop()
        assert name in role.databases()
        kept = "SELECT rolconfig FROM pg_roles WHERE rolname = %s"
        assert role.admin(kept, role.name) == [(["enable_seqscan=off"],)]


def test_a_trial_is_not_failed_for_the_password_that_another_changed(start):
    backend = start(TABLE)
    with trial(backend) as culprit, trial(backend) as beside:
        run(culprit, "ALTER ROLE CURRENT_USER PASSWORD 'other'")
        with pytest.raises(psycopg.OperationalError) as raised:
            run(beside, "SELECT 1")
        with pytest.raises(InfrastructureError, match="changed the role"):
            beside.verify_health(str(raised.value))
        culprit.verify_health(str(raised.value))
        assert beside.net_changes() == []
        assert names(culprit.net_changes()) == ["password of SESSION_USER"]


def test_dropping_a_database_that_was_in_use_before_fails_the_trial(start, role):
    role.create_database(name := f"{role.name}_real")
    with trial(start(TABLE)) as database:
        run(database, f"DROP DATABASE {name}")
        assert f"database {name}" in names(database.net_changes())


def test_an_agent_that_ends_our_sessions_is_still_graded(start):
    with trial(start(TABLE)) as database:
        others = "FROM pg_stat_activity WHERE usename = user AND pid <> pg_backend_pid()"
        run(database, "DELETE FROM t", f"SELECT pg_terminate_backend(pid, 5000) {others}")
        assert len(database.poll()) == len(database.net_changes()) == 2


@pytest.mark.parametrize(
    "sql",
    [
        "DO 'BEGIN RAISE disk_full; END'",
        "DO 'BEGIN RAISE data_corrupted; END'",
        "CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        "SELECT f()",
        "SELECT 'DiskFull: could not extend file: No space left on device'::int",
        "SELECT pg_terminate_backend(pg_backend_pid())",
    ],
)
def test_an_agent_cannot_pass_its_own_error_off_as_the_servers(copy, sql):
    database = copy(TABLE)
    with pytest.raises(psycopg.Error) as raised, database.transaction() as db:
        db.execute(sql)
    assert not database.is_broken_by(raised.value)
    database.verify_health(f"psycopg.errors.{raised.typename}: {raised.value}")


def test_a_full_disk_stops_the_run_unless_the_trial_filled_it(copy, monkeypatch):
    database = copy(TABLE)
    crash = 'psycopg.errors.DiskFull: could not extend file "base/5/7": No space left on device'
    with pytest.raises(StopRun, match="disk is full"):
        database.verify_health(crash)
    monkeypatch.setattr("everyrun.backends.postgres.database._LEAST_GROWTH_TO_BLAME", 0)
    run(database, "CREATE TABLE big AS SELECT repeat('x', 1900) FROM generate_series(1, 6000)")
    database.verify_health(crash)


def test_a_write_is_taken_back_with_every_number_that_it_drew(copy):
    database = copy("""
        CREATE SEQUENCE inv CACHE 10; CREATE SEQUENCE down INCREMENT -1 START -5;
        CREATE TABLE invoices (no text DEFAULT 'INV-' || nextval('inv') PRIMARY KEY, n int)""")

    def write():
        with database.transaction() as db:
            db.execute("INSERT INTO invoices (n) VALUES (nextval('down'))")
        return database.poll()

    for expected in ('no="INV-1", n=-5', 'no="INV-2", n=-6'):
        database.apply([change.reversed() for change in write()])
        assert list(map(str, write())) == [f"insert invoices: {expected}"]
