"""No credential reaches any output, and masking changes neither a verdict nor a resumed run."""

import json
import os
import shlex
import subprocess
import sys
from urllib.parse import quote

import pytest
from support.scripted import Say, ScriptedServer, calls, in_order
from support.suites import FILES, cli, spawn, write_suite

from everyrun.credentials.masking import forget_secrets
from everyrun.store import store_folder

CANARIES = {
    "plain word": "swordfish",
    "short": "k7q",
    "spaces and quotes": 'Tr0ub4dor "3&x',
    "not ASCII": "pässw0rdÆ",
    "URL": "Ur1/c@nary#9",
    "DSN": "dsnC4nary77",
    ".env": "env file c4nary",
    "suite env": "su1teCanary",
    "passed on": "p4ssedOnCanary",
    "flag": "Zq81mm2Lp7aaBB",
    "header": "h3aderCanary",
    "prefix": "marmalade",
}
VARIABLES = {
    "PGPASSWORD": CANARIES["plain word"],
    "DB_PASS": CANARIES["short"],
    "SMTP_PASSWORD": CANARIES["spaces and quotes"],
    "MYSQL_PWD": CANARIES["not ASCII"],
    "CACHE": f"redis://app:{quote(CANARIES['URL'], safe='')}@cache/0",
    "WAREHOUSE": f"account=shop password={CANARIES['DSN']} role=r",
    "HARMLESS_NAME": CANARIES["passed on"],
}
NOTES = '''
        @tool
        def note(db, text: str, password: str = ""):
            """Keep a note."""
            print("noting", text)
            db.execute("UPDATE wallets SET holder = ? WHERE id = 1", (text or password,))
            return text
'''
# It says every canary, writes them to a row, and in odd trials crashes with them.
TALKER = """
    import json, os, sqlite3, sys

    values = json.load(open("canaries.json"))
    with sqlite3.connect(os.environ["EVERYRUN_DB_PATH"]) as db:
        db.execute("UPDATE wallets SET holder = ? WHERE id = 1", (" ".join(values),))
    if os.environ["EVERYRUN_TRIAL_ID"].startswith("1-"):
        raise RuntimeError(f"cannot log in with {values} as {sys.argv}")
    print(f"I used {json.dumps(values)} and {' '.join(values)}")
"""


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files_in(*folders):
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert paths
    return {str(path): path.read_bytes().decode(errors="replace") for path in paths}


def leaks(outputs, canaries):
    pieces = [max(canary.replace("/", " ").split(), key=len) for canary in canaries]
    spelt = {each for piece in pieces for each in (piece, quote(piece), json.dumps(piece)[1:-1])}
    return {(where, each) for where, text in outputs.items() for each in spelt if each in text}


def printed(*commands):
    outputs = {}
    for command in commands:
        done = cli(*command)
        assert done.status == 0, (command, done.err)
        outputs[" ".join(map(str, command))[:40]] = done.out + done.err
    return outputs


def new_process(monkeypatch, *unset):
    for name in unset:
        monkeypatch.delenv(name)
    forget_secrets()


@pytest.mark.slow
def test_no_credential_reaches_any_output(tmp_path, monkeypatch):
    setup = {
        "command": ["true"],
        "env": {"A_PW": CANARIES["suite env"], "PWD2": "${HARMLESS_NAME}"},
    }
    suite = FILES["suite.yaml"].replace("[schema.sql]", f"[schema.sql, {json.dumps(setup)}]")
    write_suite(tmp_path, suite_yaml=suite, talker_py=TALKER)
    (tmp_path / ".env").write_text(f"export STRIPE_SECRET='{CANARIES['.env']}'\n")
    (tmp_path / "canaries.json").write_text(json.dumps([*CANARIES.values()]))
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    agent = "cmd:" + shlex.join(
        [
            *("env", f"CRM_PASSWORD={CANARIES['prefix']}", sys.executable, "talker.py"),
            *("--api-key", CANARIES["flag"], "-H", f"Authorization: Bearer {CANARIES['header']}"),
        ]
    )
    run = "run", ".", "--agent", agent, "-n", 2
    outputs = printed((*run, "--dry-run"), (*run, "--json"), run)

    new_process(monkeypatch, *VARIABLES)
    monkeypatch.setenv("HARMLESS_NAME", "changed")
    with ScriptedServer(in_order(Say("{}"), Say("{}"))) as judge:
        outputs |= printed(
            *(
                ("show", "latest", "pay-ben", n, flag)
                for n in (0, 1)
                for flag in ("--full", "--json")
            ),
            *(("export", "--format", form) for form in ("jsonl", "csv", "junit", "markdown")),
            ("list",),
            ("list", "--json"),
            ("diagnose", "latest", "--json", "--model", f"compat/judge@{judge.url}"),
            ("report", "-o", "site"),
            ("regrade",),
        )
    outputs |= files_in(store_folder(), tmp_path / "site") | {"prompts": repr(judge.requests)}

    assert leaks(outputs, CANARIES.values()) == set()
    for where in ("show latest pay-ben 0 --full", "show latest pay-ben 1 --full", "prompts"):
        assert outputs[where].count("[redacted]") >= len(CANARIES)


@pytest.mark.slow
def test_no_credential_reaches_pytest_or_the_terminal_through_users_prints(tmp_path):
    agent = """
        import os

        def agent(conversation):
            conversation.call_sync("note", {"text": os.environ["PGPASSWORD"]})
            raise RuntimeError(os.environ["PGPASSWORD"])
    """
    write_suite(tmp_path, tools_py=FILES["tools.py"] + NOTES, agent_py=agent)
    variables = {"PGPASSWORD": "swordfish", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ours = spawn("run", ".", "--agent", "agent.py:agent", "-n", 1, env=variables)
    out, err = ours.communicate()
    assert "RuntimeError: [redacted]" in out
    assert "swordfish" not in err
    assert "noting [redacted]" in cli("show", "latest", "pay-ben", 0).out

    tested = subprocess.run(
        [
            *(sys.executable, "-m", "pytest", "-p", "everyrun.pytest_plugin", "--junitxml=out.xml"),
            *("--everyrun-agent=agent.py:agent", "--everyrun-trials=1", "-rA"),
        ],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert "RuntimeError: [redacted]" in tested.stdout
    assert "swordfish" not in out + err + tested.stdout + (tmp_path / "out.xml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("word", ["postgres", "user", "passed", "Ben", "wallets", "paid", "2500"])
def test_a_password_that_is_an_ordinary_word_mangles_nothing(word, tmp_path, monkeypatch):
    write_suite(tmp_path)
    shown = []
    for _ in range(2):
        cli("run", ".", "--agent", "reference", "-n", 1)
        trial = cli("show", "latest", "pay-ben", 0, "--json").json
        shown.append([trial[field] for field in ("outcome", "steps", "changes", "checks")])
        monkeypatch.setenv("PGPASSWORD", word)
    assert shown[0] == shown[1]


def noting(folder, text, says="[Done]"):
    task = f"""
        - id: note
          request: Go.
          solution:
            - note: {{text: "{text}"}}
            - say: "Done: {text}"
          expect:
            says: {says}
            sql: {{query: SELECT holder FROM wallets WHERE id = 1, rows: [["{text}"]]}}
    """
    write_suite(folder, tools_py=FILES["tools.py"] + NOTES, tasks_yaml=task)


def passes(*command):
    done = cli(*command, "--json")
    assert done.status == 0, done.err
    return done.json["trials"]["passed"]


@pytest.mark.slow
@pytest.mark.parametrize("text", ["shop_app1", "ftp://ana:s3cret99@files.test/a", "[redacted]"])
def test_masking_changes_no_verdict_at_regrade(text, tmp_path, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "shop_app1")
    noting(tmp_path, text)
    assert passes("run", ".", "--agent", "reference", "-n", 2) == 2
    assert passes("regrade") == 2

    noting(tmp_path, text, says=f'["Done: {text}"]')
    assert passes("regrade") == 2
    noting(tmp_path, text, says="[never said]")
    assert passes("regrade") == 0
    assert leaks(files_in(store_folder()), ["shop_app1", "s3cret99"]) == set()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["latest", "out.jsonl"])
def test_regrade_without_the_password_keeps_verdicts_or_says_what_it_needs(
    source, tmp_path, monkeypatch
):
    monkeypatch.setenv("POSTGRES_PASSWORD", "shop_app1")
    noting(tmp_path, "shop_app1")
    cli("run", ".", "--agent", "reference", "-n", 2)
    cli("export", "-o", "out.jsonl")
    assert "masks" not in (tmp_path / "out.jsonl").read_text()
    new_process(monkeypatch)
    monkeypatch.setenv("POSTGRES_PASSWORD", "another_0ne")
    assert passes("regrade", source) == 2

    noting(tmp_path, "shop_app1", says="[done]")
    refused = cli("regrade", source)
    assert refused.status == 2
    assert ("POSTGRES_PASSWORD" if source == "latest" else "--force") in refused.err
    if source == "latest":
        monkeypatch.setenv("RUN_SECRET", "shop_app1")
        assert passes("regrade", source) == 2


@pytest.mark.parametrize(("password", "replayed"), [("shop_app1", 0), ("another_0ne", 1)])
def test_resume_grades_no_mask_in_a_trial_whose_judge_was_down(
    password, replayed, tmp_path, monkeypatch
):
    monkeypatch.setenv("POSTGRES_PASSWORD", "shop_app1")
    noting(tmp_path, "shop_app1", says="[Done]\n            judge: [Polite?]")
    with ScriptedServer(in_order(Say("Hm."))) as judge:
        model = f"compat/m@{judge.url}"
        cli("run", ".", "--agent", "reference", "-n", 1, "--judge-model", model)
        new_process(monkeypatch)
        monkeypatch.setenv("POSTGRES_PASSWORD", password)
        judge.respond = lambda request: Say("Yes.")
        cli("resume")

    trial = cli("show", "latest", "note", 0, "--json").json
    assert (trial["outcome"], trial["restarts"], trial["uncertain"]) == (
        "passed",
        replayed,
        replayed,
    )


@pytest.mark.slow
def test_a_changed_password_does_not_stop_resume(tmp_path, monkeypatch):
    write_suite(tmp_path, agent_py="import os\nagent = lambda c: os.environ['DB_PASS']")
    for password, command in [
        ("swordfish", ("run", ".", "--agent", "agent.py:agent", "-n", 2, "-j", 1, "--stop-early")),
        ("marmalade", ("resume",)),
    ]:
        (tmp_path / ".env").write_text(f"SMTP_PWD={password}")
        monkeypatch.setenv("DB_PASS", password)
        done = cli(*command)
        assert (done.status, "two versions" in done.err) == (0, False)


@pytest.mark.slow
def test_resume_asks_for_the_command_that_held_a_key(tmp_path, monkeypatch):
    script = """
        import pathlib, sys
        if not pathlib.Path("up").exists() and pathlib.Path("once").exists():
            sys.exit(78)
        pathlib.Path("once").touch()
        print("25", sys.argv[2][::-1])
    """
    write_suite(tmp_path, agent_py=script)
    agent = f"cmd:{sys.executable} agent.py --token"
    assert cli("run", ".", "--agent", f"{agent} Zq81mm2Lp7", "-n", 2, "-j", 1).status == 3
    (tmp_path / "up").touch()
    new_process(monkeypatch)

    refused = cli("resume")
    assert refused.status == 2
    assert f"--agent '{agent} [redacted]'" in refused.err
    assert "only its keys may differ" in cli("resume", "--agent", f"{agent} Zq81mm2Lp7 -x").err
    assert cli("resume", "--agent", f"{agent} n3wKey77").status == 0
    assert "77yeKw3n" in cli("show", "latest", "pay-ben", 1).out
    assert leaks(files_in(store_folder()), ["Zq81mm2Lp7", "n3wKey77"]) == set()


def test_resume_finds_a_key_from_the_flags_in_the_environment(tmp_path, monkeypatch):
    write_suite(tmp_path)
    with ScriptedServer(lambda request: Say("25")) as server:
        run = "run", ".", "--model", f"compat/m@{server.url}", "-n", 2, "-j", 1, "--stop-early"
        cli(*run, "--extra-body", '{"api_key": "b0dyKey42"}')
        new_process(monkeypatch)
        assert "a key in --extra-body" in cli("resume").err
        monkeypatch.setenv("RUN_SECRET", "b0dyKey42")
        assert cli("resume").status == 0
    assert repr(server.requests).count("b0dyKey42") == 2
    assert leaks(files_in(store_folder()), ["b0dyKey42"]) == set()


def test_the_password_of_a_url_is_masked_in_all_of_an_imported_trace(tmp_path):
    said = {"user": "Try ftp://ana:s3cret99@files.test.", "assistant": "s3cret99 is wrong."}
    messages = [{"role": role, "content": text} for role, text in said.items()]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    outputs = printed(("import", "chat.json"), ("export",))
    assert "[redacted] is wrong." in outputs["export"]
    assert leaks(outputs | files_in(store_folder()), ["s3cret99"]) == set()


@pytest.mark.slow
def test_a_password_in_a_call_is_masked_in_its_row_and_diff_too(tmp_path):
    write_suite(tmp_path, tools_py=FILES["tools.py"] + NOTES)
    call = calls(("note", {"text": "", "password": "correct marmalade"}))
    with ScriptedServer(in_order(call, Say("It is correct marmalade."), Say("{}"))) as server:
        model = f"compat/m@{server.url}"
        cli("run", ".", "--model", model, "-n", 1)
        outputs = printed(("report", "-o", "site"), ("diagnose", "latest", "--json"))
        outputs |= printed(("diagnose", "latest", "--model", model))
    outputs |= files_in(tmp_path / "site") | {"prompt": repr(server.requests[-1])}

    assert "holder: expected" in outputs["prompt"] or "A check failed" in outputs["prompt"]
    assert leaks(outputs, ["marmalade"]) == set()


@pytest.mark.slow
def test_nothing_that_a_model_wrote_is_on_a_site_without_transcripts(tmp_path):
    write_suite(tmp_path)
    invented = calls(("canary_tool", {"canary_name": "canary value"}))
    wrong = calls(("pay", {"payer": 1, "payee": 2, "cents": 7}))
    replies = [invented] * 3 + [Say("canary reply, 25")] + [wrong, Say("canary reply, 25")]
    with ScriptedServer(in_order(*replies)) as server:
        cli("run", ".", "--model", f"compat/m@{server.url}", "-n", 2, "-j", 1)
    printed(("report", "-o", "whole"), ("report", "-o", "site", "--no-transcripts"))

    assert "canary_tool" in (tmp_path / "whole/index.html").read_text()
    assert "pay wrote a wrong value" in (tmp_path / "site/index.html").read_text()
    assert leaks(files_in(tmp_path / "site"), ["canary"]) == set()
