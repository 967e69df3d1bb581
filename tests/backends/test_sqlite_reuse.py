"""A SQLite copy is used again only if it equals the template and nobody else can reach it."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.suites import PAY_BEN, trial, write_suite

import everyrun
from everyrun.backends.setup import SqlFile
from everyrun.backends.sqlite.backend import SqliteBackend
from everyrun.records import Ignored, InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux reuses copies.")

SETUP = """
    CREATE TABLE counted (a INTEGER PRIMARY KEY AUTOINCREMENT, b UNIQUE);
    CREATE TABLE loose (a, b);
    CREATE TABLE keyed (a PRIMARY KEY, b) WITHOUT ROWID;
    CREATE TABLE audit (a, b);
    CREATE VIRTUAL TABLE notes USING fts5(a, b);
    CREATE TRIGGER audited AFTER UPDATE ON counted BEGIN INSERT INTO audit VALUES (OLD.a, 0); END;
    CREATE UNIQUE INDEX lowered ON keyed (lower(b));
    INSERT INTO counted VALUES (1, x'00'), (2, 'two'), (9, 'gone');
    DELETE FROM counted WHERE a = 9;
    INSERT INTO loose (rowid, a, b) VALUES (3, 1, 1), (7, 1, 1);
    INSERT INTO keyed VALUES (1, 'x');
    INSERT INTO notes VALUES (1, 'x');
"""
TABLES = ["counted", "loose", "keyed", "audit", "notes"]
WRITE = "INSERT INTO loose VALUES ('from', 'before')"


def copies_made(copyfile):
    return sum(str(call.args[1]).endswith("trial.db") for call in copyfile.mock_calls)


@contextmanager
def started(folder):
    (folder / "setup.sql").write_text(SETUP, encoding="utf-8")
    backend = SqliteBackend([SqlFile(folder / "setup.sql")])
    backend.start(folder, Ignored(("audit",)))
    with patch("shutil.copyfile", wraps=shutil.copyfile) as copyfile:
        backend.copies_made = lambda: copies_made(copyfile)
        yield backend
    backend.stop()


@pytest.fixture
def backend(tmp_path):
    with started(tmp_path) as backend:
        yield backend


def connect(database):
    return sqlite3.connect(database.path, isolation_level=None)


def observed(database):
    """The file, every row that a tool sees with its rowid, and the ids that come next."""
    with database.transaction() as db:
        seen = {"file": database.path.read_bytes()}
        for name, without_rowid in db.execute("SELECT name, wr FROM pragma_table_list").fetchall():
            columns = "*" if without_rowid else "rowid, *"
            seen[name] = db.execute(f"SELECT {columns} FROM {name}").fetchall()
        seen["user_version"] = db.execute("PRAGMA user_version").fetchall()
        seen["ids"] = [
            db.execute(f"INSERT INTO {table} (b) VALUES ('next')").lastrowid
            for table in ("counted", "loose", "audit", "notes")
        ]
    return seen, database.poll(), database.net_changes()


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    """What a copy that was never used looks like."""
    with started(tmp_path_factory.mktemp("fresh")) as backend, trial(backend) as database:
        return observed(database)


tables = st.sampled_from(TABLES)
values = st.sampled_from(["NULL", "1", "2", "50", "'x'", "'X'", "zeroblob(9000)"])
statements = st.one_of(
    st.builds("REPLACE INTO {} (a, b) VALUES ({}, {})".format, tables, values, values),
    st.builds("INSERT INTO {} (b) VALUES ({})".format, tables, values),
    st.builds("UPDATE OR REPLACE {} SET b = {} WHERE a IS {}".format, tables, values, values),
    st.builds("UPDATE {} SET rowid = rowid + 100".format, tables),
    st.builds("DELETE FROM {} WHERE a IS NOT {}".format, tables, values),
    st.builds("DROP TABLE {}".format, tables),
    st.builds("ALTER TABLE {} ADD c DEFAULT 5".format, tables),
    st.sampled_from(
        [
            *("BEGIN", "ROLLBACK", "VACUUM", "ANALYZE", "PRAGMA user_version = 7", "blob"),
            "UPDATE sqlite_sequence SET seq = 1000",
            "DROP TRIGGER audited",
            "CREATE TEMP TABLE counted (a, b)",
        ]
    ),
)


@pytest.mark.slow
def test_after_any_writes_the_same_file_is_the_template_again(backend, fresh):
    @settings(
        max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.booleans(), st.lists(st.tuples(st.booleans(), statements), min_size=3, max_size=12))
    def check(with_given, script):
        rows = {"counted": [{"a": 2, "b": "given"}, {"b": "new"}]} if with_given else {}
        with trial(backend, rows) as database, closing(connect(database)) as other:
            other.execute("PRAGMA busy_timeout = 0")
            for by_tool, statement in script:
                with suppress(sqlite3.Error), ExitStack() as stack:
                    db = other
                    if by_tool and not other.in_transaction:
                        db = stack.enter_context(database.transaction())
                    if statement == "blob":
                        stack.enter_context(db.blobopen("counted", "b", 1)).write(b"\xff")
                    else:
                        db.execute(statement)
        with trial(backend) as database:
            assert observed(database) == fresh

    check()
    assert backend.copies_made() == 1


def checkpoint(database):
    with closing(connect(database)) as db:
        db.executescript(f"{WRITE}; PRAGMA wal_checkpoint")


def write_much(database):
    with database.transaction() as db:
        db.execute("INSERT INTO audit VALUES (1, zeroblob(5e6))")


def scribble(database):
    with database.path.open("r+b") as file:
        file.seek(5000)
        file.write(b"scribble")


def replace(database):
    shutil.copy2(database.path, f"{database.path}.new")
    os.replace(f"{database.path}.new", database.path)  # noqa: PTH105


def scribble_and_keep_the_time(database):
    before = database.path.stat()
    scribble(database)
    os.utime(database.path, ns=(before.st_atime_ns, before.st_mtime_ns))


def leave_files(database):
    (database.path.parent / "folder").mkdir()
    with database.transaction() as db:
        db.execute("ATTACH ? AS archive", [str(database.path.with_name("archive.db"))])
        db.execute("CREATE TABLE archive.t (x)")


@pytest.mark.parametrize(
    "touch", [checkpoint, write_much, scribble, scribble_and_keep_the_time, leave_files]
)
def test_a_file_that_was_written_to_is_restored_and_has_its_folder_to_itself(backend, fresh, touch):
    with trial(backend) as database:
        touch(database)
    with trial(backend) as database:
        assert {file.name for file in database.path.parent.iterdir()} == {
            "trial.db",
            "trial.db-wal",
        }
        assert observed(database) == fresh
    assert backend.copies_made() == 1


DOUBTS = {
    "replaced": replace,
    "deleted": lambda database: database.path.unlink(),
    "linked to": lambda database: database.path.with_name("link").hardlink_to(database.path),
    "read-only": lambda database: database.path.chmod(0o400),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_file_that_was_touched_is_copied_afresh(backend, fresh, doubt):
    with trial(backend) as database:
        DOUBTS[doubt](database)
    assert list(database.path.parents[1].glob("trial-*")) == []
    with trial(backend) as database:
        assert observed(database) == fresh
    assert backend.copies_made() == 2


@pytest.mark.parametrize("first", ["pass", "db.execute('SELECT * FROM loose').fetchall()"])
def test_a_process_that_stays_connected_cannot_reach_the_next_trial(backend, fresh, first):
    """Until its first statement, a connection holds no lock that would give it away."""
    script = f"""if True:
        import contextlib, sqlite3, sys
        db = sqlite3.connect(sys.argv[1], isolation_level=None)
        {first}
        print(flush=True)
        sys.stdin.read()
        with contextlib.suppress(sqlite3.Error):
            db.executescript({WRITE!r} + '; PRAGMA wal_checkpoint')
    """
    with trial(backend) as old:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        agent = subprocess.Popen([sys.executable, "-c", script, old.path], **pipes)
        agent.stdout.readline()
    with trial(backend) as new:
        agent.communicate()
        assert (agent.returncode, observed(new)) == (0, fresh)
    assert backend.copies_made() == 2


def test_a_connection_left_open_in_our_own_process_cannot_reach_the_next_trial(backend, fresh):
    with trial(backend) as old:
        kept = connect(old)
    with closing(kept), trial(backend) as new:
        with suppress(sqlite3.Error):
            kept.executescript(f"{WRITE}; PRAGMA wal_checkpoint")
        assert observed(new) == fresh
    assert backend.copies_made() == 2


def test_the_copy_of_a_hung_tool_is_not_reused(backend, fresh):
    with closing(backend.open({})) as hung, hung.transaction() as db:
        backend.release(hung)
        with trial(backend) as new:
            db.executescript(f"{WRITE}; PRAGMA wal_checkpoint")
            assert observed(new) == fresh
    assert backend.copies_made() == 2


def test_a_path_or_a_db_that_was_kept_leads_nowhere(backend, fresh):
    with trial(backend) as old, old.transaction() as kept:
        pass
    with trial(backend) as new:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            kept.execute(WRITE)
        with pytest.raises(sqlite3.Error, match="unable to open"):
            connect(old)
        assert observed(new) == fresh
    assert backend.copies_made() == 1


def test_nothing_that_a_tool_set_on_its_connection_is_left(backend):
    def state(db):
        pragmas = ("recursive_triggers", "cache_size", "foreign_keys", "function_list")
        return [
            db.execute("SELECT last_insert_rowid(), total_changes(), 'text'").fetchall(),
            db.execute("SELECT name FROM sqlite_temp_master").fetchall(),
            db.execute("SELECT name FROM pragma_database_list").fetchall(),
            *(db.execute(f"PRAGMA {name}").fetchall() for name in pragmas),
        ]

    with trial(backend) as database, database.transaction() as db:
        before = state(db)
        db.executescript(
            f"""{WRITE}; CREATE TEMP TABLE t (a); ATTACH ':memory:' AS extra;
            PRAGMA recursive_triggers = ON; PRAGMA cache_size = 7; PRAGMA foreign_keys = OFF"""
        )
        db.create_function("mine", 0, int)
        db.row_factory, db.text_factory = sqlite3.Row, bytes
    with trial(backend) as database, database.transaction() as db:
        assert state(db) == before
    assert backend.copies_made() == 1


def test_given_rows_that_were_refused_leave_no_trace(backend, fresh):
    with pytest.raises(InputError, match="UNIQUE"):
        backend.open({"counted": [{"b": "new"}, {"b": "two"}]})
    with trial(backend) as database:
        assert observed(database) == fresh


def test_where_there_are_no_leases_every_trial_gets_a_new_copy(backend):
    with patch("fcntl.fcntl", side_effect=OSError):
        for _ in range(2):
            with trial(backend):
                pass
    assert backend.copies_made() == 2


@pytest.mark.parametrize("after_the_last_poll", ["SELECT 1", "DELETE FROM keyed"])
@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO loose VALUES (1, zeroblob(90000))",
        "DROP TABLE notes; VACUUM",
        "PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM",
    ],
)
def test_a_large_file_is_restored_from_what_its_last_poll_found(
    backend, fresh, monkeypatch, sql, after_the_last_poll
):
    monkeypatch.setattr("everyrun.backends.sqlite.pages._SLOW_TO_READ", 0)
    with trial(backend) as database:
        for script, then in ((sql, database.poll), (after_the_last_poll, list)):
            with closing(connect(database)) as db:
                db.executescript(script)
            then()
    with trial(backend) as database:
        assert observed(database) == fresh
    assert backend.copies_made() == 1


@pytest.mark.slow
def test_a_run_needs_nothing_that_only_posix_has(tmp_path):
    script = f"""
import asyncio, os, signal, subprocess, sys, filelock  # These choose by the system's name.
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
flag = os.O_NONBLOCK
for name in "pread pwrite O_NONBLOCK O_NOFOLLOW fork killpg getuid setsid".split():
    delattr(os, name)
del signal.SIGKILL, signal.SIGHUP, signal.SIGURG
import sqlite3, everyrun, everyrun.backends.sqlite.backend
os.O_NONBLOCK = flag  # For filelock, which has chosen POSIX.

def agent(conversation):
    with sqlite3.connect(conversation.db_url.removeprefix("sqlite:///")) as db:
        db.execute("INSERT INTO loose VALUES (?, 0)", (int(conversation.trial_id[0]),))
    return "Done."

result = everyrun.run({str(tmp_path)!r}, agent=agent, trials=2, jobs=1)
print(*(result.trial("t", n).outcome for n in range(2)))
"""
    (tmp_path / "setup.sql").write_text(SETUP)
    task = "{id: t, request: Go., expect: {changes: [{insert: loose, row: {a: 0, b: 0}}]}}"
    (tmp_path / "suite.yaml").write_text(f"{{backend: {{setup: setup.sql}}, tasks: [{task}]}}")
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "passed failed\n", done.stderr


@pytest.mark.slow
def test_a_run_copies_once_for_each_job_and_never_gives_a_url_twice(tmp_path):
    urls = set()

    async def agent(conversation):
        urls.add(conversation.db_url)
        await conversation.call(*PAY_BEN)
        return "25"

    with patch("shutil.copyfile", wraps=shutil.copyfile) as copyfile:
        result = everyrun.run(write_suite(tmp_path), agent=agent, trials=20, jobs=3)

    assert result.summary.trials.passed == len(urls) == 20
    assert 1 <= copies_made(copyfile) <= 3
