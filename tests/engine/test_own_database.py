"""However users' code looks for its database, it gets the trial's copy or a refusal."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from support.suites import cli, spawn, write_suite

import everyrun

PUPPET = Path(__file__).parents[1] / "tools/mcp_servers/programs/puppet.py"
SCHEMA = (
    "CREATE TABLE orders (id int PRIMARY KEY, status text); INSERT INTO orders VALUES (1, 'open');"
)
APP = '''
    import os, sqlite3
    from everyrun import tool

    %s

    def cancel():
        with %s as db:
            db.execute("UPDATE orders SET status = 'cancelled'")

    @tool
    def cancel_order():
        """Cancel the order."""
        cancel()

    def good(conversation):
        cancel()
        return "Done."

    def quiet(conversation):
        try:
            cancel()
        except Exception:
            pass

    def check():
        cancel()

    if __name__ == "__main__":
        cancel()
'''
AT_IMPORT = 'URL = os.environ["DATABASE_URL"]'
TO_SQLITE = 'sqlite3.connect(URL.removeprefix("sqlite:///"))'
SQLITE = "backend: {setup: [schema.sql]}"
POSTGRES = "backend: {type: postgres, url: '${POSTGRES_URL}', setup: [schema.sql]}"
BY_FUNCTION = "solution: app.py:good"
BY_TOOL = "solution: [cancel_order: {}]"
LISTED = "expect: {changes: [{update: orders, where: {id: 1}, set: {status: cancelled}}]}"


@pytest.fixture(autouse=True)
def in_the_suites_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The user's own SQLite file, which must end as it began, as must the environment."""
    path = tmp_path / "mine.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(SCHEMA)
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{path}")
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before
    assert not any("everyrun_needs" in value for value in os.environ.values())


@pytest.fixture
def my_postgres(role):
    url = role.create_database(f"mine_{role.name}", SCHEMA)
    yield url
    with psycopg.connect(url) as db:
        assert db.execute("SELECT status FROM orders").fetchall() == [("open",)]


@pytest.fixture
def shop(tmp_path):
    def write(task, *keys, read=AT_IMPORT, connect=TO_SQLITE, backend=SQLITE):
        lines = [backend, *keys, "tools: app.py", f"tasks: [{{id: t, request: Go., {task}}}]"]
        app = APP % (read, connect)
        return write_suite(tmp_path, suite_yaml="\n".join(lines), schema_sql=SCHEMA, app_py=app)

    return write


def outcome(agent, **options):
    (trial,) = everyrun.run(".", agent=agent, trials=1, **options).trials()
    return trial.outcome


@pytest.mark.parametrize("task", [BY_FUNCTION, BY_TOOL])
@pytest.mark.parametrize(
    "command",
    ["run . --agent noop", "run . --agent noop --dry-run", "check .", "serve . --task t"],
)
def test_a_solution_or_tool_in_this_process_is_refused_with_the_fix(mine, shop, task, command):
    shop(task)
    if command.startswith("serve"):  # It takes over Ctrl-C.
        process = spawn(*command.split())
        printed, status = process.communicate()[1], process.returncode
    else:
        result = cli(*command.split())
        printed, status = result.out + result.err, result.status
    assert status == 2
    assert "`isolate: true`" in " ".join(printed.split())


@pytest.mark.slow
@pytest.mark.parametrize("task", [BY_FUNCTION, BY_TOOL])
def test_an_isolated_solution_or_tool_writes_to_the_trials_copy(mine, shop, task):
    shop(task, "isolate: true", read=f"{AT_IMPORT}; {TO_SQLITE}.close()")
    assert [outcome("app.py:good"), outcome("noop")] == ["passed", "failed"]
    assert [cli(command, "latest").status for command in ("resume", "regrade")] == [0, 0]


@pytest.mark.slow
def test_the_flag_isolates_as_the_key_does(mine, shop):
    shop(BY_TOOL)
    assert cli("check", ".", "--isolate", "--no-mutants").status == 0
    suite = everyrun.load_suite(".")
    (trial,) = everyrun.run(suite, agent="reference", trials=1, isolate=True).trials()
    assert [change.after["status"] for change in trial.changes] == ["cancelled"]


@pytest.mark.slow
def test_a_solution_has_a_process_of_its_own_beside_a_command(mine, shop):
    shop(BY_FUNCTION)
    assert outcome(f"cmd:{sys.executable} app.py") == "passed"


@pytest.mark.parametrize(
    ("agent", "expect"),
    [("app.py:quiet", "changes: []"), ("noop", "changes: [], check: 'app.py:check'")],
    ids=["an agent that hides the error", "a check"],
)
def test_a_write_that_was_stopped_never_passes_for_a_refusal(mine, shop, agent, expect):
    shop(f"expect: {{{expect}}}")
    result = cli("run", ".", "--agent", agent, "-n", 1)
    assert (result.status, "isolate: true" in " ".join(result.err.split())) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "connect"),
    [
        ("%s", "sqlite3.connect(URL)"),
        ("Data Source=%s;Cache=Shared", "sqlite3.connect(URL[12:].removesuffix(';Cache=Shared'))"),
        ('{"path": "%s"}', "sqlite3.connect(eval(URL)['path'])"),
        ("file:%s?mode=rw", "sqlite3.connect(URL, uri=True)"),
        ("sqlite+pysqlite:///%s", "sqlite3.connect(URL.split('+pysqlite:///')[1])"),
    ],
)
def test_another_variable_keeps_its_form(mine, shop, monkeypatch, value, connect):
    monkeypatch.setenv("SHOP", value % mine)
    shop(LISTED, read="URL = os.environ['SHOP']", connect=connect)
    assert outcome("app.py:good", isolate=True) == "passed"
    assert os.environ["SHOP"] == value % mine


@pytest.mark.parametrize(
    ("variables", "arguments"),
    [
        ({"DATABASE_URL": "{url}"}, "E['DATABASE_URL']"),
        ({"SHOP": "Database=mine;Host=127.0.0.1"}, "E['SHOP']"),
        (
            {"SHOP": "cockroachdb://{user}:{password}@localhost:{port}/{dbname}"},
            "E['SHOP'].replace('cockroachdb', 'postgresql')",
        ),
        ({"DBNAME": "mine"}, "E['DATABASE_URL'], dbname=E['DBNAME']"),
        (
            {"SHOP": "dbname={dbname} host={host} port={port} user={user} password={password}"},
            "E['SHOP']",
        ),
        (
            {
                "PGHOST": "{host}",
                "PGPORT": "{port}",
                "PGUSER": "{user}",
                "PGPASSWORD": "{password}",
                "PGDATABASE": "{dbname}",
            },
            "''",
        ),
        (
            {
                "DB_HOST": "{host}",
                "DB_PORT": "{port}",
                "DB_USER": "{user}",
                "DB_PASS": "{password}",
                "POSTGRES_DB": "{dbname}",
            },
            "host=E['DB_HOST'], port=E['DB_PORT'], user=E['DB_USER'], password=E['DB_PASS'], "
            "dbname=E['POSTGRES_DB']",
        ),
    ],
    ids=[
        "url",
        "keywords in any order",
        "another scheme",
        "no underscore",
        "keywords",
        "libpq",
        "parts",
    ],
)
def test_every_way_to_name_a_postgres_database(
    my_postgres, shop, monkeypatch, variables, arguments
):
    parts = psycopg.conninfo.conninfo_to_dict(my_postgres)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(url=my_postgres, **parts))
    if "PGHOST" in variables:
        monkeypatch.setenv("POSTGRES_URL", "postgresql:///postgres")
    read = "import psycopg; E = dict(os.environ)"
    shop(LISTED, read=read, connect=f"psycopg.connect({arguments})", backend=POSTGRES)

    assert outcome("app.py:good", isolate=True) == "passed"
    with pytest.raises(everyrun.EveryrunError, match="isolate: true"):
        outcome("app.py:quiet")


def test_isolated_tools_have_a_transaction_for_each_call(role, tmp_path):
    tools = """
        import os
        from everyrun import ToolError, tool

        @tool
        def mark(db, context, status: str):
            db.execute("UPDATE orders SET status = %s", (status,))
            if status == "bad":
                raise ToolError("No.")
            return [context["who"], os.getpid()]
    """
    task = """
        - {id: t, request: Go., context: {who: Ada},
           solution: [mark: {status: 1.10}, mark: {status: bad}],
           expect: {changes: [{update: orders, where: {id: 1}, set: {status: "1.10"}}]}}
    """
    suite = f"{POSTGRES}\nisolate: true\ntools: tools.py\ntasks: tasks.yaml"
    write_suite(tmp_path, suite_yaml=suite, schema_sql=SCHEMA, tools_py=tools, tasks_yaml=task)
    trials = list(everyrun.run(".", agent="reference", trials=2).trials())

    assert [trial.outcome for trial in trials] == ["passed"] * 2
    first, second = ([step.text for step in t.steps if step.role == "tool"] for t in trials)
    assert (first[0].startswith('["Ada",'), first[1]) == (True, "Error: No.")
    assert len({first[0], second[0], f'["Ada",{os.getpid()}]'}) == 3


def test_a_setup_command_migrates_the_template(mine, shop, monkeypatch):
    monkeypatch.setenv("SHOP", f"sqlite:///{mine}")
    backend = "backend: {setup: [schema.sql, {command: [python, app.py]}]}"
    query = "{query: SELECT status FROM orders, rows: [cancelled]}"
    shop(
        f"expect: {{changes: [], sql: [{query}]}}", read="URL = os.environ['SHOP']", backend=backend
    )
    assert outcome("noop") == "passed"


@pytest.mark.slow
def test_a_worker_reads_the_original_environment(my_postgres, shop, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", my_postgres)
    backend = POSTGRES.replace("POSTGRES_URL", "DATABASE_URL")
    shop(LISTED, read="import psycopg", connect="None", backend=backend)
    result = everyrun.run(".", agent="noop", trials=2, processes=2)
    assert [trial.outcome for trial in result.trials()] == ["failed"] * 2


@pytest.mark.slow
def test_env_sets_the_applications_own_variables(mine, shop, monkeypatch):
    monkeypatch.setenv("TIER", "gold")
    read = "URL = os.environ['SHOP']; assert os.environ['MODE'] == 'is gold'"
    shop(BY_FUNCTION, "env: {SHOP: '{db_url}', MODE: 'is ${TIER}'}", read=read)

    assert outcome("app.py:good", isolate=True) == "passed"
    with pytest.raises(everyrun.InputError, match="isolate: true"):
        outcome("noop")
    assert not {"SHOP", "MODE"} & os.environ.keys()


@pytest.mark.slow
def test_env_passes_a_variable_through_on_purpose(tmp_path, shop, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url := f"sqlite:///{tmp_path / 'rates.db'}")
    read = f"{AT_IMPORT}; assert URL == {url!r}; {TO_SQLITE}.close()"
    shop("expect: {changes: []}", "env: {DATABASE_URL: '${DATABASE_URL}'}", read=read)
    assert outcome("noop") == outcome("noop", isolate=True) == "passed"


@pytest.mark.parametrize(
    ("value", "problem"),
    [("{now}", "has no value here"), ("${NOT_SET}", "NOT_SET is not set")],
)
def test_a_value_of_env_that_cannot_be_filled_in_is_refused(shop, value, problem):
    with pytest.raises(everyrun.InputError, match=rf"suite.yaml:2: .*{problem}"):
        everyrun.load_suite(shop(LISTED, f"env: {{A: '{value}'}}"))


PREFERS_THE_FILE = "URL = dict(l.strip().split('=') for l in open('.env') if '=' in l)['%s']"


@pytest.mark.parametrize(
    "line", ["SHOP={}", 'export SHOP = "{}" # mine', "\ufeffSHOP='{}'\r", "A=é\r\n\tSHOP={}  "]
)
def test_a_dotenv_that_names_another_database_is_refused(mine, shop, tmp_path, line):
    (tmp_path / ".env").write_bytes(f"{line}\n".format(f"sqlite:///{mine}").encode())
    with pytest.raises(everyrun.InputError, match=r'\.env:\d: SHOP .*env: {SHOP: "{db_url}"}'):
        everyrun.load_suite(shop(BY_FUNCTION, "isolate: true"))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "env"), [("DATABASE_URL", "{}"), ("SHOP", "{SHOP: '{db_url}'}")])
def test_a_dotenv_is_read_with_the_overridden_value(mine, shop, tmp_path, monkeypatch, name, env):
    monkeypatch.delenv("DATABASE_URL")
    (tmp_path / ".env").write_text(f"# Mine\n{name}=sqlite:///{mine}\n")
    shop(BY_FUNCTION, f"env: {env}", read=PREFERS_THE_FILE % name)

    assert outcome("app.py:good", isolate=True) == "passed"
    with pytest.raises(everyrun.InputError, match="isolate: true"):
        outcome("noop")
    assert str(mine) in (tmp_path / ".env").read_text()


@pytest.mark.parametrize(
    "load",
    [
        "load_dotenv(override=True)",
        "require('dotenv').config({ override: true })",
        "set -a; . ./.env",
        "for line in open('.env'):\n    os.environ[name] = value",
    ],
)
def test_a_command_that_prefers_a_dotenv_is_refused(mine, shop, tmp_path, load):
    (tmp_path / ".env").write_text(f"DATABASE_URL=sqlite:///{mine}\n")
    (tmp_path / "agent.sh").write_text(load)
    shop(LISTED)
    with pytest.raises(everyrun.InputError, match=r"agent\.sh reads this file in preference"):
        outcome("cmd:sh agent.sh")


@pytest.mark.slow
@pytest.mark.parametrize("file", ["config/.env", "src/shop/.config/.env", "web/.flaskenv"])
def test_a_dotenv_in_a_folder_inside_is_replaced_without_asking(mine, shop, tmp_path, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"SHOP=sqlite:///{mine}")
    shop(LISTED, read=PREFERS_THE_FILE.replace(".env", file) % "SHOP")
    assert outcome("app.py:good", isolate=True) == "passed"


def test_what_only_looks_like_a_database_is_left_alone(shop, tmp_path, monkeypatch):
    (tmp_path / "facts.db").write_text("Another format.")
    given = {"LIBS": "/opt/sqlite3:/usr/lib", "CACHE_HOST": "cache.db", "FACTS": "facts.db"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    everyrun.load_suite(shop(LISTED, read=f"assert {given!r}.items() <= os.environ.items()"))


@pytest.mark.slow
@pytest.mark.parametrize("warm", [False, True])
def test_a_server_finds_the_trials_copy_in_every_variable(my_postgres, tmp_path, monkeypatch, warm):
    for key, value in psycopg.conninfo.conninfo_to_dict(my_postgres).items():
        monkeypatch.setenv(f"PG{key.upper()}".replace("DBNAME", "DATABASE"), value)
    code = (
        "__import__('psycopg').connect(autocommit=True).execute(\"UPDATE orders SET status = 'x'\")"
    )
    server = {"command": ["python", str(PUPPET)], "warm": warm}
    task = {"id": "t", "request": "Go.", "solution": [{"evaluate": {"code": f"str({code})"}}]}
    suite = f"{POSTGRES}\ntools: [{json.dumps(server)}]\ntasks: [{json.dumps(task)}]"
    write_suite(tmp_path, suite_yaml=suite, schema_sql=SCHEMA)
    assert outcome("reference") == "passed"


def test_other_stores_pass_through_and_are_listed_once(shop, monkeypatch):
    monkeypatch.setenv("CACHE", "redis://127.0.0.1:1/0")
    shop(LISTED, read="assert os.environ['CACHE'].startswith('redis://')")
    warnings = everyrun.run(".", agent="noop", trials=2).run.warnings
    assert len([text for text in warnings if "CACHE" in text]) == 1


@pytest.mark.parametrize("hold", ["url", "connection", "settings"])
def test_an_application_that_was_imported_already_is_refused(mine, shop, hold):
    shop(LISTED)
    with closing(sqlite3.connect(mine, check_same_thread=False)) as db:
        held = {
            "url": os.environ["DATABASE_URL"].replace("sqlite:", "sqlite+aiosqlite:"),
            "connection": db,
            "settings": {"database": mine},
        }[hold]
        with pytest.raises(everyrun.InputError, match="held holds the database that DATABASE_URL"):
            outcome(lambda conversation: str(held))


@pytest.mark.parametrize("name", ["mine", "file:mine", "file:%6Dine"])
def test_the_users_own_file_cannot_be_opened_by_its_name(mine, shop, name):
    touch = "os.utime('mine' + os.extsep + 'db')"  # As when the application is in use.
    shop(LISTED, connect=f"{touch} or sqlite3.connect({name!r} + os.extsep + 'db', uri=True)")
    with pytest.raises(everyrun.EveryrunError, match="isolate: true"):
        outcome("app.py:good")


@pytest.mark.parametrize("task", [BY_FUNCTION, BY_TOOL])
def test_no_expectation_is_taken_from_a_solution_that_may_have_written_elsewhere(shop, task):
    elsewhere = f"URL = ''; DB = lambda: sqlite3.connect(URL).executescript({SCHEMA!r}).connection"
    shop(task, read=elsewhere, connect="DB()")
    with pytest.raises(everyrun.InputError, match=r"changed nothing .* `changes: \[\]`"):
        outcome("noop")
    shop(f"{task}, expect: {{changes: []}}", read=elsewhere, connect="DB()")
    assert outcome("reference") == "passed"


@pytest.mark.slow
def test_threads_that_outlast_the_command_do_not_find_the_database(mine, shop):
    shop(LISTED, read="import atexit; atexit.register(lambda: print(os.environ['DATABASE_URL']))")
    out, err = spawn("run", ".", "--agent", "noop", "-n", 1).communicate()
    assert "sqlite:///" in out + err
    assert str(mine) not in out + err
