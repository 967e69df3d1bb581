"""A limit on the size of files stands in for a full disk, and where allowed a tmpfs is one."""

import shutil
import subprocess

import pytest
from support.bench import SUITES, export, messages, verdicts
from support.suites import FILES, cli, write_suite

WRITES_BULK_IN_ONE_TRIAL = {
    "tools_py": FILES["tools.py"]
    .replace("@tool", "import os, pathlib\n        @tool", 1)
    .replace(
        'return "paid"',
        """with pathlib.Path(__file__).with_name("calls").open("ab") as calls:
                calls.write(b".")
            if os.path.getsize(calls.name) % 10 == 6:
                db.execute("CREATE TABLE big AS SELECT zeroblob(3000000)")
                db.execute("DROP TABLE big")
            return "paid"
        """,
    ),
}


def files_up_to(kilobytes):
    return ["sh", "-c", f'ulimit -f {kilobytes * 2} && exec "$@"', "sh"]


def small_disk_at(folder):
    """Seen only by the command, and gone with it."""
    script = 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"'
    through = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    if not shutil.which("unshare") or subprocess.run([*through, "true"], check=False).returncode:
        pytest.skip("this user may not mount a tmpfs")
    return through


def assert_one_message(done, *parts):
    assert (done.status, len(messages(done))) == (3, 1), done.err
    assert all(str(part) in done.err for part in parts), done.err


def assert_resume_completes(bench, expected):
    """Returns how many trials the stopped run had kept."""
    kept, begun = export("latest"), len(bench.diary())
    resumed = cli("resume")

    assert verdicts(kept).items() < expected.items()
    assert resumed.status == 0, resumed.err
    assert verdicts(export("latest")) == expected
    assert sorted(key for key, _ in bench.diary()[begun:]) == sorted(expected.keys() - kept.keys())
    assert list(bench.temp.iterdir()) == []
    return len(kept)


@pytest.mark.slow
def test_a_full_store_stops_the_run_and_resume_completes_it(bench, chance, long):
    command = bench.write(trials=30)
    expected = bench.undisturbed(command)
    for _ in range(10 if long else 1):
        limit = files_up_to(chance.randint(200, 400))
        done = bench.finish(bench.start(*command, "-j", 4, through=limit))

        assert_one_message(done, bench.store, "Make room")
        assert assert_resume_completes(bench, expected) == sum(
            done.json["trials"][outcome] for outcome in ("passed", "failed")
        )
        shutil.rmtree(bench.store)


@pytest.mark.slow
def test_a_store_with_no_room_to_open_is_not_called_damaged(bench):
    command = bench.write()
    expected = bench.undisturbed(command)
    cli(*command, "--stop-early", "-j", 1)

    assert_one_message(bench.finish(bench.start("resume", through=files_up_to(1))), "Make room")
    assert_resume_completes(bench, expected)


@pytest.mark.slow
def test_no_room_for_a_tools_write_stops_the_run_and_fails_no_trial(bench):
    command = bench.write(**WRITES_BULK_IN_ONE_TRIAL)
    expected = bench.undisturbed(command)
    done = bench.finish(bench.start(*command, "-j", 1, through=files_up_to(1000)))

    assert_one_message(done, bench.temp, "TMPDIR")
    assert 0 < assert_resume_completes(bench, expected) < 10


@pytest.mark.slow
@pytest.mark.parametrize("then", ["raise", "pass"])
def test_no_room_for_an_agents_own_write_stops_the_run(bench, then):
    agent = f"""
        import sqlite3

        def agent(conversation):
            db = sqlite3.connect(conversation.db_url.removeprefix("sqlite:///"))
            try:
                db.executescript("UPDATE wallets SET holder = zeroblob(3000000)")
            except sqlite3.Error:
                {then}
            finally:
                db.close()
            return "Sorry."
    """
    folder = write_suite(bench.folder, agent_py=agent)
    command = ["run", folder, "--agent", f"{folder}/agent.py:agent", "-n", 2, "--json"]

    done = bench.finish(bench.start(*command, through=files_up_to(1000)))

    assert_one_message(done, bench.temp, "TMPDIR")
    assert done.json["trials"]["failed"] == 0


@pytest.mark.slow
def test_no_room_for_the_template_is_not_blamed_on_the_suite(bench):
    bulk = "CREATE TABLE bulk (data BLOB); INSERT INTO bulk VALUES (zeroblob(3000000));"
    command = bench.write(schema_sql=FILES["schema.sql"] + bulk)

    done = bench.finish(bench.start(*command, through=files_up_to(1000)))

    assert_one_message(done, bench.temp, "TMPDIR")
    assert list(bench.temp.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mcp", "cmd", "sqlite"])
def test_a_full_temporary_folder_fails_no_trial_whoever_was_writing(bench, kind, long):
    if kind != "cmd" and not long:
        pytest.skip("only with --long")
    through = small_disk_at(bench.temp)
    command = bench.write(kind)
    expected = bench.undisturbed(command)
    (fill := bench.folder / "fill-3").write_text(str(bench.temp / "filler"))

    done = bench.finish(bench.start(*command, "-j", 2, through=through))
    fill.unlink()

    assert_one_message(done, bench.temp, "TMPDIR")
    assert assert_resume_completes(bench, expected) > 0


def test_a_postgres_server_that_says_its_disk_is_full_stops_the_run(bench, role):
    refuse_a_second_payment = """
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER refuse AFTER UPDATE ON wallets FOR EACH ROW
            WHEN (NEW.id = 2 AND NEW.cents > 2150) EXECUTE FUNCTION refuse();
    """
    schema = SUITES["postgres"]["schema_sql"] + refuse_a_second_payment

    done = cli(*bench.write("postgres", schema_sql=schema), "-j", 1)

    assert_one_message(done, "PostgreSQL server's disk is full")
    assert (done.json["trials"]["errored"], done.json["trials"]["missing"]) == (0, 3)
    assert role.databases() == []
