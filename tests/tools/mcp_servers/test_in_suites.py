import json
import socket
import sqlite3
from contextlib import closing

import pytest
from support.suites import FILES, MORE_TASKS, cli, write_suite

from everyrun import load_suite

SERVER = '{command: [python, bank.py], env: {BANK_DB: "{db_path}"}}'
SPELT_OUT = """
    - id: pay-ben
      request: Pay Ben 25.00 from wallet 1.
      solution: [{pay: {payer: 1, payee: 2, cents: 2500}}, {say: Paid.}]
      expect:
        changes:
          - {update: wallets, where: {id: 1}, set: {cents: 87500}}
          - {update: wallets, where: {id: 2}, set: {cents: 4500}}
          - {insert: payments, row: {payer: 1, payee: 2, cents: 2500}}
    - id: pay-rent
      request: Pay 700.00 from wallet 1 to wallet 3.
      solution: [{pay: {payer: 1, payee: 3, cents: 70000}}, {say: Paid.}]
      expect:
        changes:
          - {update: wallets, where: {id: 1}, set: {cents: 20000}}
          - {update: wallets, where: {id: 3}, set: {cents: 70500}}
          - {insert: payments, row: {payer: 1, payee: 3, cents: 70000}}
"""


def bank(folder, entry, tasks=MORE_TASKS):
    suite = FILES["suite.yaml"].replace("tools.py", entry)
    return write_suite(folder, suite_yaml=suite, tasks_yaml=tasks)


def trials():
    lines = cli("export", "latest", "--format", "jsonl").out.splitlines()
    return sorted(map(json.loads, lines), key=lambda trial: (trial["task"], trial["trial"]))


@pytest.mark.slow
def test_python_tools_a_cold_server_and_a_warm_one_give_the_same_verdicts(folder):
    verdicts = []
    for entry in ("tools.py", SERVER, SERVER.replace("env:", "warm: true, env:")):
        output = cli("run", bank(folder, entry), "--agent", "flaky", "-n", 6, "--seed", 1, "--json")
        assert output.status == 0, output.err
        verdicts.append([(trial["outcome"], trial.get("failure_kind")) for trial in trials()])
    assert verdicts[0] == verdicts[1] == verdicts[2]
    assert {outcome for outcome, _ in verdicts[0]} == {"passed", "failed"}


def test_a_server_that_forgets_to_commit_fails_as_a_silent_no_write(folder):
    suite = bank(folder, SERVER.replace("bank.py", "bank.py, --forgets-to-commit"), SPELT_OUT)
    summary = cli("run", suite, "--agent", "reference", "-n", 1, "--json").json
    assert summary["failure_kinds"] == {"no_write": 2}
    assert summary["silent_failures"] == 2
    assert "done" in [step["text"] for step in trials()[0]["steps"]]


def test_a_server_that_dies_errors_its_own_trial_only(folder):
    suite = bank(folder, SERVER.replace("bank.py", "bank.py, --dies-of-rent"), SPELT_OUT)
    assert cli("run", suite, "--agent", "reference", "-n", 1).status == 3
    ben, rent = trials()
    assert (ben["outcome"], rent["outcome"]) == ("passed", "errored")
    assert "the vault is on fire" in rent["error"]


def test_starting_cold_is_among_the_runs_warnings(folder):
    entry = SERVER.replace("[python, bank.py]", "[env, python, bank.py], warm: true")
    output = cli("run", bank(folder, entry, SPELT_OUT), "--agent", "reference", "-n", 1)
    assert "starts cold" in " ".join((output.out + output.err).split())


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (
            '{command: [python, "${NOT_SET_HERE}"]}',
            "suite.yaml:7: the environment variable NOT_SET",
        ),
        ('{url: "http://127.0.0.1/${NOT_SET_HERE}"}', "suite.yaml:7: the environment variable"),
        ("{command: [no-such-program]}", 'suite.yaml:7: cannot start `no-such-program`: "no-such'),
        ("{command: [python, bank.py]}", "KeyError: 'BANK_DB'"),
        ("{command: [python, bank.py], warm: true}", "KeyError: 'BANK_DB'"),
        ("{command: [python, -m, no_such_module], warm: true}", "No module named no_such_module"),
        ("{command: [python, missing.py], warm: true}", "can't open file"),
        ("{command: [python, bank.py, {db_path}]}", "quotes"),
        ('{command: [python, puppet.py, "{now}"]}', "`now` in suite.yaml"),
        ('{command: [python, bank.py, "{port}"]}', "{port} needs both"),
        ('{command: [python, bank.py], url: "http://127.0.0.1:1"}', "write {port} in the `url`"),
        ("{command: python bank.py}", "must be a list"),
        ("{comand: [python]}", 'Did you mean "command"?'),
        ("{url: localhost/mcp}", "not an http:// or https:// URL"),
        ('{url: "http://127.0.0.1:1", warm: true}', "`warm` only goes with `command`"),
        ("{}", "needs a `command` or a `url`"),
        (f"tools.py, {SERVER}", 'both have a tool named "get_wallet"'),
    ],
)
def test_a_bad_server_stops_the_run_before_any_trial(folder, entry, problem):
    output = cli("run", bank(folder, entry, FILES["tasks.yaml"]), "--agent", "noop", "-n", 1)
    assert output.status == 2
    assert problem in " ".join(output.err.split())


@pytest.mark.parametrize(
    "target", ["bank.py", "-m, bank", "-m, uvicorn, 'bank:app'", "FOLDER/bank.py"]
)
def test_a_servers_code_is_in_the_fingerprint(folder, target):
    entry = SERVER.replace("bank.py", target.replace("FOLDER", str(folder)))
    assert {"bank.py", "wire.py"} <= load_suite(bank(folder, entry)).fingerprint.files.keys()


@pytest.mark.parametrize(
    "entry", ["{command: [python, bank.py]}", '{url: "http://127.0.0.1:PORT"}']
)
def test_check_stops_at_a_server_that_cannot_start(folder, entry):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        output = cli("check", bank(folder, entry.replace("PORT", str(silent.getsockname()[1]))))
    assert (output.status, output.out, output.err.count("The MCP server")) == (2, "", 1)


def test_check_finds_a_server_that_writes_to_another_database(folder):
    with closing(sqlite3.connect(folder / "other.db")) as db:
        db.executescript(FILES["schema.sql"])
    suite = bank(folder, SERVER.replace("{db_path}", "other.db"), FILES["tasks.yaml"])
    (finding,) = cli("check", suite, "--json").json["findings"]
    assert "may have written to another" in finding["problem"]


@pytest.mark.slow
def test_a_servers_trials_are_replayed_with_the_same_rows(folder):
    cli(
        "run", bank(folder, SERVER, SPELT_OUT), "--agent", "flaky", "-n", 1, "--fault", "lost_reply"
    )
    recorded = [trial["changes"] for trial in trials()]

    counts = cli("replay", "--json").json["replay"]

    assert counts == {"trials": 4, "same_verdict": 4, "diverged": 0}
    assert [trial["changes"] for trial in trials()] == recorded
