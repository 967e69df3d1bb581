import asyncio
import os
import signal
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="servers are only warm on Linux")

SERVE = "\nimport puppet, wire\nif __name__ == '__main__':\n    wire.serve(puppet.evaluate)\n"
IMPORTED_BY = "import os\nIMPORTED_BY = os.getpid()\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes modules to a site-packages folder that the servers see."""
    base = {"userbase": str(tmp_path / "user")}
    packages = Path(sysconfig.get_path("purelib", "posix_user", base))
    packages.mkdir(parents=True)
    monkeypatch.setenv("PYTHONUSERBASE", base["userbase"])
    monkeypatch.setenv("PYTHONPATH", str(packages))

    def write(**modules):
        for name, code in modules.items():
            (packages / f"{name}.py").write_text(code)

    return write


async def ask(server, code, db="one"):
    async with server.connect({"db_path": db}, 30) as connection:
        return (await connection.call("evaluate", {"code": code}))[0]


def shared(module):
    return f"__import__('{module}').IMPORTED_BY != os.getpid()"


async def test_libraries_are_imported_once_and_the_servers_own_code_each_time(
    stdio, folder, install, warnings
):
    install(eager=IMPORTED_BY, lazy=IMPORTED_BY, only_looked_for="raise SystemExit")
    (folder / "mine.py").write_text(IMPORTED_BY)
    looks = "import importlib.util; importlib.util.find_spec('only_looked_for')"
    (folder / "server.py").write_text(f"import eager, mine\n{looks}{SERVE}")
    server = await stdio("python", "-u", "server.py", warm=True)
    code = f"{shared('eager')}, {shared('lazy')}, {shared('mine')}"
    assert await ask(server, code) == "(False, False, False)"
    assert await ask(server, code) == "(True, True, False)"
    assert warnings == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "library", "reason"),
    [
        ("", "DB = os.environ.get('DB', 'default')", "reads DB"),
        ("", "DB = os.getenv('EVERYRUN_DB_PATH')", "reads EVERYRUN_DB_PATH"),
        ("", "os.getenv('DATABASE_URL'); DB = os.getenv('DB')", "reads DATABASE_URL"),
        ("", "DB = os.environb.get(b'DB', b'').decode()", "reads DB"),
        ("", "DB = dict(os.environ).get('DB')", "reads the whole environment"),
        ("", "try: DB = os.environ['DB']\nexcept BaseException: DB = 'default'", "reads DB"),
        ("", "DB = sys.argv[-1]", "reads the command's arguments"),
        ("", "*_, DB = sys.argv", "reads the command's arguments"),
        ("os.environ['OTHER'] = sys.argv[1]", "DB = os.getenv('OTHER')", "reads OTHER"),
    ],
)
async def test_a_library_that_reads_its_database_on_import_gets_each_trials_own(
    stdio, folder, install, warnings, before, library, reason
):
    install(store=f"import os, sys\n{library}", app="from store import DB", harmless=IMPORTED_BY)
    (folder / "server.py").write_text(f"import os, sys\n{before}\nimport app, harmless{SERVE}")
    server = await stdio("python", "server.py", "{db_path}", env={"DB": "{db_path}"}, warm=True)
    for db in ("one", "two", "three"):
        assert await ask(server, "sys.modules['app'].DB", db) == db
    assert await ask(server, shared("harmless")) == "True"
    assert [f"store {reason} as it is imported" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(("variable", "warm"), [("DB", "True"), ("FASTMCP_HOME", "False")])
async def test_fastmcp_is_warm_unless_one_of_its_settings_varies(
    stdio, folder, install, variable, warm
):
    install(fastmcp=f"{IMPORTED_BY}settings = dict(os.environ)")
    (folder / "server.py").write_text(f"import fastmcp{SERVE}")
    server = await stdio("python", "server.py", env={variable: "{db_path}"}, warm=True)
    await ask(server, "1")
    assert await ask(server, shared("fastmcp")) == warm


async def test_a_library_that_keeps_argv_for_later_sees_the_trials(
    stdio, folder, install, warnings
):
    install(keeper=f"{IMPORTED_BY}from sys import argv")
    (folder / "server.py").write_text(f"import keeper{SERVE}")
    server = await stdio("python", "server.py", "{db_path}", warm=True)
    await ask(server, "1")
    code = f"{shared('keeper')}, sys.modules['keeper'].argv"
    assert await ask(server, code, "two") == "(True, ['server.py', 'two'])"


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize(
    ("library", "use", "reason"),
    [
        (
            "from concurrent.futures import ThreadPoolExecutor\n"
            "pool = ThreadPoolExecutor(1)\npool.submit(int).result()",
            "pool.submit(str, 'i').result()",
            "starts a thread",
        ),
        ("file = open(__file__); import os", "file.read()[1]", "keeps a file or a connection open"),
    ],
    ids=["thread", "file"],
)
async def test_what_a_fork_would_break_is_not_imported_before_it(
    stdio, folder, install, warnings, preload, library, use, reason
):
    install(fragile=library)
    (folder / "server.py").write_text(f"import fragile{SERVE}")
    server = await stdio("python", "server.py", warm=True, preload=preload)
    for _ in range(3):
        assert await ask(server, f"sys.modules['fragile'].{use}") == "i"
    assert reason in warnings[0]


async def test_a_preloaded_module_runs_once_and_trials_share_none_of_its_state(
    stdio, folder, warnings
):
    (folder / "package").mkdir()
    (folder / "package/mine.py").write_text(f"{IMPORTED_BY}import random\nseen = []")
    (folder / "package/__main__.py").write_text(f"from .mine import IMPORTED_BY, seen{SERVE}")
    server = await stdio("python", "-m", "package", warm=True, preload=True)
    seen = "sys.modules['__main__'].seen"
    code = f"{seen}.append(1) or {shared('__main__')}, {seen}"
    assert {await ask(server, code) for _ in range(2)} == {"(True, [1])"}
    assert await ask(server, "random.random()") != await ask(server, "random.random()")
    assert warnings == []


@pytest.mark.parametrize("target", [["server.py"], ["-m", "server"]], ids=["file", "module"])
async def test_a_program_sees_the_same_world_warm_as_cold(stdio, folder, target):
    world = "(__name__, __file__, __package__, sys.argv, sys.path, os.getcwd(), 'a' in vars())"
    (folder / "server.py").write_text(f"import os, sys\nWORLD = {world}{SERVE}")
    code = "sys.modules['__main__'].WORLD, sorted(os.environ.items())"
    cold, warm = [await stdio("python", *target, "{db_path}", warm=w) for w in (False, True)]
    assert await ask(warm, code) == await ask(warm, code) == await ask(cold, code)


async def test_a_packages_own_command_can_be_warm(stdio, folder, install, warnings):
    install(library=IMPORTED_BY, tool=f"{IMPORTED_BY}import library, puppet, wire")
    script = "import sys\nfrom tool import puppet, wire\nsys.exit(wire.serve(puppet.evaluate))"
    (folder / "serve").write_text(f"#!{sys.executable}\n{script}")
    (folder / "serve").chmod(0o755)
    server = await stdio("./serve", warm=True)
    await ask(server, "1")
    assert await ask(server, f"{shared('library')}, {shared('tool')}") == "(True, False)"
    assert warnings == []


async def test_a_trials_exit_handlers_run(stdio, folder):
    server = await stdio("python", "puppet.py", warm=True)
    await ask(server, "__import__('atexit').register(os.mkdir, 'tidied')")
    assert (folder / "tidied").is_dir()


async def test_a_change_to_one_tls_context_reaches_no_other(stdio):
    server = await stdio("python", "puppet.py", warm=True)
    new = "__import__('ssl').create_default_context()"
    code = f"(c := {new}).check_hostname, setattr(c, 'check_hostname', False), {new}.check_hostname"
    assert {await ask(server, code) for _ in range(3)} == {"(True, None, True)"}


@pytest.mark.slow
async def test_many_trials_at_once_each_get_their_own_values(stdio):
    server = await stdio("python", "puppet.py", "{db_path}", env={"DB": "{db_path}"}, warm=True)
    names = [f"db{number}" for number in range(40)]
    code = "sys.argv[1] + os.environ['DB']"
    answers = await asyncio.gather(*(ask(server, code, name) for name in names))
    assert answers == [name * 2 for name in names]


async def test_a_command_that_is_not_python_starts_cold_and_says_so(stdio, warnings):
    server = await stdio("sh", "-c", "exec python puppet.py", warm=True)
    assert [await ask(server, "1") for _ in range(2)] == ["1", "1"]
    assert ["starts cold" in warning for warning in warnings] == [True]


@pytest.mark.slow
async def test_when_the_fork_server_dies_its_trials_go_on_and_later_ones_are_cold(
    stdio, warnings, ended
):
    server = await stdio("python", "puppet.py", warm=True)
    async with server.connect({}, 30) as connection:
        parent = int((await connection.call("evaluate", {"code": "os.getppid()"}))[0])
        assert parent != os.getpid()
        os.kill(parent, signal.SIGKILL)
        await ended(parent)
        assert await connection.call("evaluate", {"code": "1"}) == ("1", False)
    assert await ask(server, "os.getppid()") == str(os.getpid())
    assert "its fork server failed" in warnings[0]


@pytest.mark.parametrize("library", ["", "import os; os.getenv('DB')"], ids=["first", "restarted"])
async def test_a_server_can_wrap_its_output_as_the_mcp_sdk_does(stdio, folder, install, library):
    install(store=library)
    wraps = "import io, sys, store\nout = io.TextIOWrapper(sys.stdout.buffer)"
    (folder / "server.py").write_text(f"{wraps}{SERVE}")
    server = await stdio("python", "server.py", env={"DB": "{db_path}"}, warm=True)
    for _ in range(3):
        assert await ask(server, "sys.stdin.seekable() or sys.stdout.seekable()") == "False"
