"""A trial that is forked from an imported application ends as one in a new process does."""

import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
from support.scripted import ScriptedServer, in_order

import everyrun
from everyrun.sandbox.slots import COLD_VARIABLE

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="No forks.")]

TRIALS = 2
ALL = 2 * TRIALS

SUITE = """
name: tally
isolate: true
backend: {{type: {backend}, setup: [schema.sql]}}
tasks:
  - id: one
    request: Add one.
    context: {{user: ada}}
    expect: {{changes: [{{update: tally, where: {{id: 1}}, set: {{n: 1}}}}]}}
  - id: two
    request: Add one.
    context: {{user: ben}}
    given: {{tally: [{{id: 1, n: 10}}]}}
    expect: {{changes: [{{update: tally, where: {{id: 1}}, set: {{n: 11}}}}]}}
"""
SCHEMA = "CREATE TABLE tally (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO tally VALUES (1, 0);"

PREAMBLE = """
import atexit, json, os, random, sqlite3, subprocess, sys, tempfile, threading, time, uuid
from pathlib import Path

HERE = Path(__file__).parent
with (HERE / "imports.log").open("a") as log:
    log.write("imported\\n")
sys.path.append(str(HERE / "site-packages"))
URL = os.environ["DATABASE_URL"]
if URL.startswith("postgres"):
    from psycopg import connect
else:
    connect = lambda url: sqlite3.connect(url.removeprefix("sqlite:///"))

def sql(statement):
    db = connect(URL)
    cursor = db.execute(statement)
    row = cursor.fetchone() if cursor.description else None
    db.commit()
    db.close()
    return row and row[0]

def add(amount=1):
    sql(f"UPDATE tally SET n = n + {amount}")
"""

SETTINGS_LIBRARY = """
import os

def load(fields):
    everything = {name.lower(): value for name, value in os.environ.items()}
    return {field: everything[field] for field in fields}
"""


@pytest.fixture(params=["sqlite", "postgres"])
def backend(request):
    if request.param == "sqlite":
        return "sqlite"
    request.getfixturevalue("role")
    return 'postgres, url: "${POSTGRES_URL}"'


class Played:
    """A run, one trial at a time, of an agent whose module has `on_import` at its top level."""

    def __init__(self, folder, on_import, turn, backend="sqlite", suite="", files=(), **options):
        (folder / "site-packages").mkdir(parents=True)
        (folder / "site-packages" / "settings_library.py").write_text(SETTINGS_LIBRARY)
        body = textwrap.indent(textwrap.dedent(turn), "    ")
        source = f"{PREAMBLE}\n{textwrap.dedent(on_import)}\ndef agent(conversation):\n{body}\n"
        written = {"suite.yaml": SUITE.format(backend=backend) + suite, "schema.sql": SCHEMA}
        for name, text in {**written, "app.py": source, **dict(files)}.items():
            (folder / name).write_text(textwrap.dedent(text))
        options = {"trials": TRIALS, "jobs": 1, **options}
        result = everyrun.run(folder, agent=f"{folder}/app.py:agent", **options)
        self.trials = sorted(result.trials(), key=lambda trial: (trial.task, trial.number))
        self.verdicts = [(trial.outcome, trial.error) for trial in self.trials]
        self.replies = [trial.steps[-1].text for trial in self.trials]
        self.imports = (folder / "imports.log").read_text().count("imported")
        self.warnings = " ".join(result.run.warnings)


PASSED = [("passed", None)] * ALL


@pytest.fixture
def warm_and_cold(tmp_path, monkeypatch):
    """Plays both ways, checks that every trial passes in both, and returns the warm run."""

    def play(*arguments, **options):
        warm = Played(tmp_path / "warm", *arguments, **options)
        monkeypatch.setenv(COLD_VARIABLE, "1")
        cold = Played(tmp_path / "cold", *arguments, **options)
        assert warm.verdicts == cold.verdicts == PASSED
        assert cold.imports == ALL
        return warm

    return play


STAYS_WARM = {
    "module state": ("seen = []", "seen.append(1); add(len(seen))"),
    "a variable that a trial sets": ("", "add(1 + ('X' in os.environ)); os.environ['X'] = '1'"),
    "the task's variables, read in the trial": (
        "import urllib.request; urllib.request.getproxies()",
        "add(int(json.loads(os.environ['EVERYRUN_CONTEXT']) == conversation.context))",
    ),
    "settings that a library reads from the whole environment": (
        """
        import settings_library
        URL = settings_library.load(["database_url"])["database_url"]
        """,
        "add()",
    ),
    "a seed": ("random.seed(7)", "add(int(random.random() == random.Random(7).random()))"),
    "a seed of NumPy's": (
        "import numpy.random as r; r.seed(7)",
        "add(int(r.rand() == r.RandomState(7).rand()))",
    ),
    "an exit hook": ("atexit.register(add)", "pass"),
    "a finalizer": (
        """
        class Buffer:
            def __init__(self):
                self.db = None
            def __del__(self):
                self.db.commit()
        buffer = Buffer()
        """,
        """
        buffer.db = sqlite3.connect(os.environ["EVERYRUN_DB_PATH"], check_same_thread=False)
        buffer.db.execute("UPDATE tally SET n = n + 1")
        """,
    ),
    "a thread that writes late": ("", "threading.Timer(0.05, add).start()"),
    "a log file": ("import logging; logging.basicConfig(filename=HERE / 'log')", "add()"),
}


@pytest.mark.parametrize("case", STAYS_WARM)
def test_an_application_is_imported_once_and_nothing_carries_over(case, warm_and_cold):
    warm = warm_and_cold(*STAYS_WARM[case])

    assert (warm.imports, warm.warnings) == (1, "")


STARTS_COLD = {
    "connects to a database (app.py": (
        "START = sql('SELECT n FROM tally')",
        "sql(f'UPDATE tally SET n = {START + 1}')",
    ),
    "starts a thread": (
        """
        import queue
        jobs = queue.Queue()
        def work():
            while True:
                add(jobs.get())
                jobs.task_done()
        threading.Thread(target=work, daemon=True).start()
        """,
        "jobs.put(1); jobs.join()",
    ),
    "starts a process": ("subprocess.run(['true'])", "add()"),
    "keeps a file": ("source = open(__file__)", "add(int(bool(source.read())))"),
    "event loop open": ("import asyncio; loop = asyncio.new_event_loop()", "add()"),
    "writes /": (
        "notes = HERE / 'notes'; notes.write_text('')",
        "add(1 + len(notes.read_text())); notes.write_text('x')",
    ),
    "reads its process id": (
        "session = HERE / str(os.getpid())",
        "add(1 + session.exists()); session.touch()",
    ),
    "makes a temporary file": (
        "cache = Path(tempfile.mkdtemp(dir=HERE))",
        "add(1 + len(list(cache.iterdir()))); (cache / 'entry').touch()",
    ),
    "changes a file": (
        "lock = HERE / 'lock'; lock.unlink(missing_ok=True)",
        "add(1 + lock.exists()); lock.touch()",
    ),
    "makes shared memory": (
        "import mmap; shared = mmap.mmap(-1, 1)",
        "shared[0] += 1; add(shared[0])",
    ),
    "draws a random value (app.py": (
        "session = HERE / uuid.uuid4().hex",
        "add(1 + session.exists()); session.touch()",
    ),
    "draws a random value.": (
        "session = HERE / str(random.random())",
        "add(1 + session.exists()); session.touch()",
    ),
    "reads the clock (app.py": ("deadline = time.monotonic() + 600", "add()"),
    "reads the clock (NOW": ("import datetime; NOW = datetime.datetime.now()", "add()"),
    "reads EVERYRUN_TRIAL_ID": (
        "ID = os.getenv('EVERYRUN_TRIAL_ID')",
        "add(int(ID == conversation.trial_id))",
    ),
    "reads EVERYRUN_": (
        "ENV = dict(os.environ)",
        "add(int(ENV['EVERYRUN_TRIAL_ID'] == conversation.trial_id))",
    ),
    "reads EVERYRUN_CONTEXT": (
        """
        import settings_library
        context = json.loads(settings_library.load(["everyrun_context"])["everyrun_context"])
        """,
        "add(int(context == conversation.context))",
    ),
}


@pytest.mark.parametrize("reason", STARTS_COLD)
def test_an_import_that_a_fork_cannot_stand_for_is_repeated_and_named(reason, warm_and_cold):
    warm = warm_and_cold(*STARTS_COLD[reason])

    assert warm.imports > 1
    assert "Each trial imports app.py anew" in warm.warnings
    assert reason in warm.warnings


def test_a_write_on_import_is_made_once_in_every_trial(backend, warm_and_cold):
    warm = warm_and_cold("add()", "pass", backend)

    assert warm.imports == ALL
    assert "connects to a database" in warm.warnings


@pytest.mark.parametrize(
    ("on_import", "draw"),
    [
        ("", "random.random()"),
        ("own = random.Random()", "own.random()"),
        ("import numpy.random", "numpy.random.rand()"),
    ],
)
def test_each_fork_draws_its_own_random_numbers(tmp_path, on_import, draw):
    played = Played(tmp_path, on_import, f"add(); return str({draw})")

    assert (played.imports, len(set(played.replies))) == (1, ALL)


APPLICATIONS = {
    "sqlalchemy": (
        """
        import sqlalchemy as sa
        engine = sa.create_engine(URL.replace("postgresql:", "postgresql+psycopg:"), pool_size=2)
        """,
        """
        with engine.begin() as db:
            db.execute(sa.text("UPDATE tally SET n = n + 1"))
        """,
    ),
    "django": (
        """
        import django
        from urllib.parse import urlsplit
        from django.conf import settings
        from django.db import models

        url = urlsplit(URL)
        engine = "sqlite3" if url.scheme == "sqlite" else "postgresql"
        settings.configure(DATABASES={"default": {
            "ENGINE": f"django.db.backends.{engine}", "NAME": url.path[1:], "CONN_MAX_AGE": None,
            "USER": url.username, "PASSWORD": url.password, "HOST": url.hostname, "PORT": url.port,
        }})
        django.setup()

        class Tally(models.Model):
            n = models.IntegerField()
            class Meta:
                app_label, db_table = "app", "tally"
        """,
        'Tally.objects.update(n=models.F("n") + 1)',
    ),
}


@pytest.mark.parametrize("name", APPLICATIONS)
def test_an_application_that_holds_a_pool_is_imported_once(name, backend, warm_and_cold):
    warm = warm_and_cold(*APPLICATIONS[name], backend)

    assert (warm.imports, warm.warnings) == (1, "")


def test_trials_at_once_have_slots_of_their_own(tmp_path, backend):
    played = Played(tmp_path, "", "add(); return URL", backend, trials=6, jobs=3)

    assert played.verdicts == [("passed", None)] * 12
    assert played.imports == len(set(played.replies)) <= 3


# The first trial leaves a daemon, which acts as soon as the second one tells it to.
LEAVES_A_DAEMON = """
    if not (HERE / "started").exists():
        (HERE / "started").touch()
        os.mkfifo(HERE / "go"), os.mkfifo(HERE / "done")
        if os.fork() == 0:
            os.setsid()
            (HERE / "go").read_text()
            try:
                add(100)
            finally:
                (HERE / "done").write_text("")
                os._exit(0)
    elif (HERE / "go").exists():
        (HERE / "go").write_text("")
        (HERE / "done").read_text()
        (HERE / "go").unlink()
    add()
    return URL
"""


def test_a_process_that_outlives_its_trial_cannot_write_to_the_next(tmp_path, backend):
    played = Played(tmp_path, "", LEAVES_A_DAEMON, backend)

    assert played.verdicts == PASSED
    assert played.imports == len(set(played.replies)) == 2


@pytest.mark.parametrize(
    ("library", "imports"),
    [
        ("import random; own = random.Random(); value = own.random", 1),
        ("import os; ID = os.environ['EVERYRUN_TRIAL_ID']; value = lambda: ID", 2),
        (
            "import os, sqlite3; sqlite3.connect(__file__ + '.db').close(); value = os.getpid",
            2,
        ),
    ],
)
def test_a_library_that_trials_import_is_shared_only_if_that_is_safe(
    tmp_path, monkeypatch, library, imports
):
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    folder = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": tmp_path / "user"}))
    folder.mkdir(parents=True)
    (folder / "late.py").write_text(library)
    turn = "was = 'late' in sys.modules; import late; add(); return f'{was} {late.value()}'"
    played = Played(tmp_path / "suite", f"sys.path.append({str(folder)!r})", turn)

    shared, values = zip(*map(str.split, played.replies), strict=True)
    assert (played.verdicts, played.imports, len(set(values))) == (PASSED, imports, ALL)
    assert shared.count("True") == (ALL - 1 if imports == 1 else 0)


def test_a_crash_keeps_its_own_output_and_leaves_the_slot_warm(tmp_path):
    turn = "print('in', conversation.trial_id, flush=True); os._exit(3)"
    played = Played(tmp_path, "print('on import')", turn)

    assert played.imports == 1
    for outcome, error in played.verdicts:
        assert outcome == "failed"
        assert "status 3\non import\nin " in error
        assert error.count("\nin ") == 1


def test_a_fork_server_that_is_killed_is_replaced(tmp_path):
    played = Played(tmp_path, "", "add(); os.kill(os.getppid(), 9)", trials=1)

    assert (played.verdicts, played.imports) == (PASSED[:2], 2)


SERVICE = """
    async def app(scope, receive, send):
        if scope["type"] == "http":
            state = scope["state"]
            await send({{"type": "http.response.start", "status": 200, "headers": []}})
            await send({{"type": "http.response.body", "body": str({answer}).encode()}})
"""
CALLS_SERVICE = (
    "from urllib.request import urlopen; CRM = os.environ['EVERYRUN_SERVICE_CRM']",
    "add(); return urlopen(CRM).read().decode()",
)


def with_service(answer):
    return {
        "suite": "services: {crm: crm.py:app}",
        "files": {"crm.py": SERVICE.format(answer=answer)},
    }


def test_a_service_url_that_is_read_on_import_reaches_each_trial(warm_and_cold):
    warm = warm_and_cold(*CALLS_SERVICE, **with_service("state['context']['user']"))

    assert (warm.imports, warm.replies) == (1, ["ada"] * TRIALS + ["ben"] * TRIALS)


@pytest.mark.parametrize("read", ["state['db_url']", "state.get('db_url')", "{**state}['db_url']"])
def test_an_address_that_a_service_has_read_is_not_used_again(tmp_path, read):
    played = Played(tmp_path, *CALLS_SERVICE, **with_service(read))

    assert (played.verdicts, len(set(played.replies))) == (PASSED, ALL)
    assert "a service" in played.warnings


@pytest.fixture
def provider(monkeypatch):
    with ScriptedServer(in_order("Hello.")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted-0123456789abcdef")
        yield server


def test_a_client_that_is_built_on_import_reaches_each_trials_gateway(tmp_path, provider):
    turn = """
        add()
        messages = [{"role": "user", "content": conversation.trial_id}]
        client.chat.completions.create(model="gpt-4o-mini", messages=messages)
        return conversation.trial_id
    """
    played = Played(tmp_path, "import openai; client = openai.OpenAI()", turn, gateway=True)

    assert (played.verdicts, played.imports) == (PASSED, 1)
    assert "anew" not in played.warnings
    for trial in played.trials:
        assert len(trial.model_calls) == 1
        assert trial.steps[-1].text in repr(trial.model_calls)


def test_a_process_that_outlives_its_trial_cannot_use_the_next_ones_gateway(tmp_path, provider):
    on_import = """
        from urllib.request import urlopen
        GATEWAY = os.environ["OPENAI_BASE_URL"]
        def ask():
            body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}
            urlopen(f"{GATEWAY}/chat/completions", json.dumps(body).encode()).close()
    """
    turn = LEAVES_A_DAEMON.replace("add(100)", "ask()").replace("return URL", "ask()")
    played = Played(tmp_path, on_import, turn, gateway=True)

    assert (played.verdicts, played.imports) == (PASSED, 2)
    assert [len(trial.model_calls) for trial in played.trials] == [1] * ALL


def test_isolated_tools_are_forked_with_the_agent_and_told_of_their_own_trial(warm_and_cold):
    tools = '''
        from everyrun import tool
        calls = []

        @tool
        def add(db, context):
            """Add one."""
            calls.append(1)
            db.execute("UPDATE tally SET n = n + ?", [len(calls)])
            return context["user"]
    '''
    warm = warm_and_cold(
        "", "return conversation.call('add', {})", suite="tools: [t.py]", files={"t.py": tools}
    )

    assert (warm.imports, warm.replies) == (1, ["ada"] * TRIALS + ["ben"] * TRIALS)


def test_a_fork_is_not_given_the_users_own_database(tmp_path, monkeypatch, warm_and_cold):
    own = tmp_path / "own.db"
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{own}")
    turn = """
        global URL
        URL = (HERE / ".env").read_text().partition("=")[2].strip()
        add(int(URL == os.environ["DATABASE_URL"]))
    """
    warm = warm_and_cold("", turn, files={".env": f"DATABASE_URL=sqlite:///{own}\n"})

    assert warm.imports == 1
    assert not own.exists()


def test_other_systems_start_cold_and_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr("everyrun.sandbox.slots._CAN_FORK", False)
    played = Played(tmp_path, "", "add()")

    assert (played.verdicts, played.imports) == (PASSED, ALL)
    assert "only safe on Linux" in played.warnings
