"""A package with one plug-in of each kind, whose code is the guide's, through every command."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.scripted import ScriptedServer, calls, in_order
from support.suites import cli, write_suite

import everyrun
from everyrun.files import entry_points

GUIDE = Path(__file__).parent.parent / "docs/plugins.md"
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", GUIDE.read_text(), re.DOTALL))
"""The guide's blocks of code, by the file that the first line of each names."""

CHATS = [{"asked": "Open?", "answered": "Yes", "solved": solved} for solved in (True, False, "?")]
FILES |= {
    "tickets/tickets.json": json.dumps([{"id": n, "status": "open"} for n in (1, 2)]),
    "support.faq": "When do you open? = nine\nWhere are you? = Leeds\n",
    "chats.jsonl": "\n".join(map(json.dumps, CHATS)),
}
BACKEND, FAQ, TRACES = (f"helpdesk/{name}.py" for name in ("backend", "faq", "chats"))
SUITE = "tickets/suite.yaml"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the package as pip would, with a text replaced in some of the files."""

    def forget():
        entry_points._entry_points.cache_clear()
        for name in [name for name in sys.modules if name.partition(".")[0] == "helpdesk"]:
            del sys.modules[name]

    def install(*edits):
        files = dict(FILES)
        for name, old, new in edits:
            assert old in files[name]
            files[name] = files[name].replace(old, new)
        groups = tomllib.loads(files.pop("pyproject.toml"))["project"]["entry-points"]
        files["helpdesk-1.0.dist-info/METADATA"] = "Name: helpdesk\nVersion: 1.0\n"
        files["helpdesk-1.0.dist-info/entry_points.txt"] = "".join(
            f"[{group}]\n{name} = {to}\n" for group in groups for name, to in groups[group].items()
        )
        shutil.rmtree(tmp_path / "site", ignore_errors=True)
        for name, text in files.items():
            path = tmp_path / ("site" if name.startswith("helpdesk") else "") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path / "site")
        forget()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    yield install
    forget()


def reference(suite, *options):
    return cli("run", suite, "--agent", "reference", "-n", 2, "--json", *options)


def error_of(result):
    assert result.status == 2
    return " ".join(result.err.split())


def close_ticket(ticket):
    with ScriptedServer(in_order(calls(("close_ticket", {"ticket": ticket})), "Done.")) as server:
        return everyrun.run("tickets", model=server.model, trials=1).trial("close", 0)


@pytest.mark.slow
@pytest.mark.parametrize(("suite", "tasks"), [("tickets", 1), ("support.faq", 2)])
def test_a_plugins_suite_is_checked_run_and_regraded(install, suite, tasks):
    install()
    checked = cli("check", suite, "--json")

    assert (checked.status, checked.json["reference_passed"]) == (0, tasks)
    assert reference(suite).json["trials"]["passed"] == 2 * tasks
    assert cli("regrade", "latest", "--json").json["trials"]["passed"] == 2 * tasks
    assert cli("run", suite, "--agent", "noop", "-n", 1, "--json").json["trials"]["failed"] == tasks


@pytest.mark.slow
def test_worker_processes_find_the_plugins(install):
    install()
    summary = reference("tickets", "support.faq", "--processes", 2).json

    assert (summary["trials"]["passed"], summary["faq_known"]) == (6, 2)


def test_a_wrong_write_to_a_plugins_backend_fails_until_the_task_allows_it(install):
    install()
    trial = close_ticket(2)
    assert (trial.outcome, [change.key for change in trial.changes]) == ("failed", [{"id": 2}])

    query = "    expect: {check: 'checks.py:second_is_closed'}\n    solution:"
    install((SUITE, "{ticket: 1}", "{ticket: 2}"), (SUITE, "    solution:", query))
    Path("tickets/checks.py").write_text(
        "def second_is_closed(db):\n    return db['tickets'][2]['status'] == 'closed'\n"
    )
    assert cli("regrade", "latest", "--json").json["trials"]["passed"] == 1


def test_a_fault_undoes_a_write_to_a_plugins_backend(install):
    install()
    variants = reference("tickets", "--fault", "lost_write").json["by_variant"]

    assert [each["trials"]["failed"] for each in variants.values()] == [2]


def test_tools_keep_their_db_when_the_suite_is_isolated(install):
    install()
    assert reference("tickets", "--isolate").json["trials"]["passed"] == 2


@pytest.mark.parametrize(
    "edit",
    [("tickets/tickets.json", "open", "new"), (SUITE, "  files:", "  key: status\n  files:")],
)
def test_a_changed_file_or_key_is_a_changed_start_state(install, edit):
    def digest():
        suite = everyrun.load_suite("tickets")
        return suite.digest(suite.tasks[0])

    install()
    before = digest()
    install((SUITE, "  files:", "  ignore: tickets.status\n  files:"))
    assert digest() == before
    install(edit)
    assert digest() != before


@pytest.mark.slow
def test_a_url_of_the_plugins_kind_never_reaches_users_code(install, monkeypatch):
    monkeypatch.setenv("DESK", "desk+fast://127.0.0.1/live")
    install(
        (BACKEND, "    files: str\n", '    url_schemes = ("desk",)\n    files: str\n'),
        (BACKEND, "(Database):\n", '(Database):\n    url = "desk://127.0.0.1/copy"\n'),
        ("tickets/tools.py", '"closed"', '__import__("os").environ["DESK"]'),
    )
    Path("agent.py").write_text("import os\ndef agent(chat):\n    return os.environ['DESK']\n")

    assert "live" not in close_ticket(1).changes[0].after["status"]
    isolated = everyrun.run("tickets", agent="agent.py:agent", isolate=True, trials=1)
    assert isolated.trial("close", 0).steps[-1].text == "desk://127.0.0.1/copy"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("files:", "file:", ':3: unknown key "file". Did you mean "files"?'),
        ("tickets.json", "[a, b]", ':3: "backend.files" must be text, and is a list.'),
        ("  files: tickets.json\n", "", ':1: "files" is missing.'),
        ("  files:", "files:", ':3: unknown key "files". Indent it under "backend".'),
        ("tickets.json", "ticket.json", ":3: there is no file"),
        (
            "type: json",
            "type: jsn",
            ':2: no backend named "jsn" is installed. Did you mean "json"?',
        ),
        ("type: json", "type: sqlite", ':3: "files" is for `type: json`, and the type is sqlite.'),
    ],
)
def test_a_mistake_in_a_plugins_keys_is_given_its_line(install, old, new, message):
    install((SUITE, old, new))
    assert f"suite.yaml{message}" in error_of(cli("check", "tickets"))


@pytest.mark.slow
def test_a_formats_figure_covers_its_own_suites_played_or_imported(install, tmp_path):
    install()
    assert "faq_known" not in reference("tickets").json
    assert reference("tickets", "support.faq").json["faq_known"] == 2
    assert "Questions answered at least once: 2" in cli("show", "latest").out
    cli("report", "-o", "site-out")
    assert any("at least once: 2" in page.read_text() for page in Path("site-out").rglob("*.html"))

    imported = cli("import", "chats.jsonl", "--json")
    counts = imported.json["trials"]
    assert (counts["passed"], counts["failed"], imported.json["faq_known"]) == (1, 1, 1)
    assert '"solved" must be true or false' in imported.err


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("support.faq", " = Leeds", ""), "support.faq:2: write `question = answer`."),
        ((FAQ, "graders=graders", "graders=()"), '"faq" gave task "q1" nothing to check'),
        ((FAQ, 'f"q{number}"', '"q"'), 'task "q" is already in the suite.'),
        ((FAQ, "str(path), tasks", "str(path), []"), "there is no task here."),
    ],
)
def test_a_suite_that_cannot_be_graded_is_refused(install, edit, message):
    install(edit)
    assert message in error_of(reference("support.faq"))


@pytest.mark.parametrize("options", [[], ["--isolate"]])
def test_a_formats_suite_can_have_a_backend_and_tools(install, options):
    head = "from everyrun.plugins import ToolCall, load_tools\nfrom helpdesk.backend import *\n"
    backend = 'JsonBackend([path.parent / "tickets/tickets.json"], "id")'
    tools = 'load_tools([(path.parent / "tickets/tools.py", None)])'
    solution = 'solution=(ToolCall("close_ticket", {"ticket": 1}), answer), expects_solution=True'
    install(
        (FAQ, "from everyrun import", f"{head}from everyrun import"),
        (FAQ, "Environment()", f"Environment(backend={backend}, tools={tools})"),
        (FAQ, "solution=(answer,)", solution),
    )

    assert reference("support.faq", *options).json["trials"]["passed"] == 4
    assert [change.key for change in everyrun.load_run().trial("q1", 0).changes] == [{"id": 1}]


def test_a_path_that_two_formats_take_is_refused(install):
    install(("pyproject.toml", "faq = ", 'quiz = "helpdesk.faq:FAQ"\nfaq = '))
    assert "faq and quiz each take this" in error_of(reference("support.faq"))


USES = {
    BACKEND: ('backend "json"', "check", "tickets"),
    FAQ: ('suite format "faq"', "check", "support.faq"),
    TRACES: ('trace format "helpdesk"', "import", "chats.jsonl"),
}


@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        *((file, "everyrun.plugins", "gone", "No module named 'gone'") for file in USES),
        (BACKEND, "JsonConfig(BackendConfig)", "JsonConfig", "is not a subclass of BackendConfig"),
        (BACKEND, "def open", "def opens", "failed: TypeError: Can't instantiate"),
        (BACKEND, "path.read_bytes()", "path.bytes", "failed: AttributeError"),
        (FAQ, "FAQ = ", "FAQ = 3 or ", "is not a SuiteFormat"),
        (FAQ, "path.suffix", "path.ending", "failed: AttributeError"),
        (FAQ, "return Suite", "Suite", "failed: AttributeError"),
        (TRACES, "CHATS = ", "raise SystemExit(0); ", "cannot be loaded: SystemExit"),
    ],
)
def test_a_broken_plugin_is_named_with_its_package(install, file, old, new, problem):
    install((file, old, new))
    name, *command = USES[file]
    error = error_of(cli(*command))

    assert f"The {name}, from helpdesk (" in error
    assert problem in error


@pytest.mark.slow
def test_broken_plugins_stop_nothing_that_does_not_use_them(install, tmp_path):
    install()
    stored = reference("support.faq").json["run"]
    install(*((file, "everyrun.plugins", "gone") for file in USES))
    bank = write_suite(tmp_path / "bank")
    other = (bank / "suite.yaml").rename(bank / "other.yaml")

    assert reference(other).json["trials"]["passed"] == 2
    cli("export", "latest", "--format", "jsonl", "-o", "run.jsonl")
    assert cli("compare", "run.jsonl", "latest").status == 0
    shown = cli("show", stored, "--json").json
    assert (shown["trials"]["passed"], "faq_known" in shown) == (4, False)
    assert 'left out. The suite format "faq"' in shown["warnings"][-1]


@pytest.mark.slow
def test_a_suite_imports_no_plugin_but_its_own_backend(install, tmp_path):
    install()
    script = "import everyrun, sys; everyrun.load_suite('retail'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert re.findall(r"helpdesk|datasets\.|backends\.postgres|psycopg", modules) == []


def test_the_core_names_no_benchmark_that_has_a_folder_of_its_own():
    package = Path(everyrun.__file__).parent
    files = [p for p in package.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    folders = [path.parent for path in package.glob("datasets/*/__init__.py")]
    assert folders
    for folder in folders:
        outside = [path for path in files if not path.is_relative_to(folder)]
        assert [p for p in outside if folder.name.encode() in p.read_bytes().lower()] == []
