"""Repeated options make a labelled run for each combination, and the runs share what they can."""

import asyncio
import csv
import io
import json
import os
import runpy
import sys
from textwrap import dedent

import pytest
from support import agent_kinds
from support.scripted import ScriptedServer, calls, error
from support.suites import FILES, MORE_TASKS, PAY_BEN, cli, write_suite

import everyrun
from everyrun.credentials.masking import forget_secrets

AGENT = """
    import os

    CENTS = int(os.environ["CENTS"])

    def agent(conversation):
        conversation.call_sync("pay", {"payer": 1, "payee": 2, "cents": CENTS})
        return f"I paid 25.00. Note: {os.environ.get('NOTE')}"
"""
BOTH = "--env", "CENTS=1", "--env", "CENTS=2500"
SCRIPTS = "--agent", "noop", "--agent", "reference"


def run(suite, *flags):
    return cli("run", suite, "-n", 1, *flags)


def passed(output):
    assert output.out, output.err
    return {each["label"]: each["trials"]["passed"] for each in output.json["runs"]}


def said(label):
    return [trial.steps[-1].text for trial in everyrun.load_run(label).trials()]


def paying(body):
    return "I paid 25.00." if body["messages"][-1]["role"] == "tool" else calls(PAY_BEN)


@pytest.mark.slow
def test_each_combination_is_a_run_labelled_by_what_sets_it_apart(tmp_path):
    flags = "--env", "A=1", "--env", "A=2", "--env", "A=1", "--env", "SAME=x", "--label", "try"

    output = run(write_suite(tmp_path), *SCRIPTS, *flags, "--json")

    assert passed(output) == {
        "try noop A=1": 0,
        "try noop A=2": 0,
        "try reference A=1": 1,
        "try reference A=2": 1,
    }
    assert output.json["runs"][1]["env"] == {"A": "2", "SAME": "x"}


def test_it_ends_with_one_ranked_table_and_the_worst_status(tmp_path):
    output = run(write_suite(tmp_path), *SCRIPTS, "--require", "pass@1>=1")

    rows = [line.split()[:3] for line in output.out.splitlines() if "/1 " in line]
    assert rows == [["1", "reference", "100.0%"], ["2", "noop", "0.0%"]]
    assert "Gate failed for noop" in output.out
    assert output.status == 1


@pytest.mark.slow
def test_a_variable_reaches_an_agent_that_reads_it_at_import(tmp_path):
    suite = write_suite(tmp_path, agent_py=AGENT)

    output = run(suite, "--agent", f"{suite}/agent.py:agent", *BOTH, "--env", "NOTE=a=b", "--json")

    assert passed(output) == {"CENTS=1": 0, "CENTS=2500": 1}
    assert said("CENTS=1") == ["I paid 25.00. Note: a=b"]
    assert "CENTS" not in os.environ


@pytest.mark.slow
def test_a_variable_reaches_the_tools_through_the_suite_and_replaces_its_default(tmp_path):
    tools = dedent(FILES["tools.py"]).replace('"paid"', "WORDS") + (
        "import os\nWORDS = os.environ['ALIAS'] + os.environ['NOTE']\n"
    )
    form = dedent(FILES["suite.yaml"]) + 'env: {ALIAS: "${WORD}", NOTE: default}\n'
    suite = write_suite(tmp_path, tools_py=tools, suite_yaml=form)

    run(suite, "--agent", "reference", "--env", "WORD=a", "--env", "WORD=b", "--env", "NOTE=!")

    for word in "ab":
        steps = everyrun.load_run(f"WORD={word}").trial("pay-ben", 0).steps
        assert [step.text for step in steps if step.role == "tool"] == [f"{word}!"]


@pytest.mark.slow
def test_tools_that_a_command_calls_over_mcp_get_their_own_runs_variables_and_log(tmp_path):
    tools = dedent(FILES["tools.py"]).replace('"paid"', "print(WORD) or WORD")
    suite = write_suite(tmp_path, tools_py=f"{tools}import os\nWORD = os.environ['WORD']\n")
    agent = f"cmd:{sys.executable} {agent_kinds.__file__}"

    run(suite, "--agent", agent, "--env", "WORD=alpha", "--env", "WORD=beta")

    for word in ("alpha", "beta"):
        trial = everyrun.load_run(f"WORD={word}").trial("pay-ben", 0)
        assert [step.text for step in trial.steps if step.role == "tool"] == [word]
        assert word in trial.logs


@pytest.mark.parametrize(("read", "built"), [("'once'", "once"), ("os.environ['CENTS']", "12500")])
@pytest.mark.slow
def test_the_template_is_built_once_unless_its_setup_reads_what_varies(tmp_path, read, built):
    form = FILES["suite.yaml"].replace("[schema.sql]", "[schema.sql, {command: [python, log.py]}]")
    script = f"import os\nopen({str(tmp_path / 'built')!r}, 'a').write({read})\n"

    output = run(write_suite(tmp_path / "s", suite_yaml=form, log_py=script), *SCRIPTS, *BOTH)

    assert output.status == 0, output.err
    assert (tmp_path / "built").read_text() == built


def test_a_check_that_reads_what_varies_is_refused(tmp_path):
    tasks = dedent(FILES["tasks.yaml"]) + "    check: checks.py:check\n"
    check = "import os\ndef check(db):\n    return os.getenv('CENTS') == '1'\n"

    output = run(write_suite(tmp_path, tasks_yaml=tasks, checks_py=check), *SCRIPTS, *BOTH)

    assert output.status == 2
    assert "checks.py: this reads CENTS" in output.err


@pytest.mark.slow
def test_two_agents_do_not_share_a_module_of_the_same_name(tmp_path):
    flags = []
    for cents in (1, 2500):
        code = AGENT.replace('CENTS = int(os.environ["CENTS"])', "from amount import CENTS")
        folder = write_suite(tmp_path / str(cents), agent_py=code, amount_py=f"CENTS = {cents}")
        flags += ["--agent", f"{folder}/agent.py:agent"]

    assert list(passed(run(write_suite(tmp_path), *flags, "--json")).values()) == [0, 1]


def test_the_first_model_plays_the_user_for_all(tmp_path):
    def respond(body):
        return "It is 700.00." if "tools" in body else "Thanks."

    suite = write_suite(tmp_path, tasks_yaml=MORE_TASKS)
    with ScriptedServer(respond) as first, ScriptedServer(respond) as second:
        models = "--model", first.model, "--model", second.model
        output = run(suite, *models, "--task", "pay-rent", "--max-turns", 2)

    assert all("tools" in body for body in second.requests)
    assert any("tools" not in body for body in first.requests)
    assert "In every run, the user was compat/scripted" in output.out
    assert everyrun.load_run(second.model).to_json()["user_model"] == first.model


@pytest.mark.slow
def test_each_agent_is_run_on_each_model_with_each_value(tmp_path):
    code = """
        import json, os, urllib.request

        def agent(conversation):
            message = {"role": "user", "content": "NAME " + os.environ["P"]}
            body = {"model": "own", "messages": [message]}
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            request = urllib.request.Request(url, json.dumps(body).encode())
            request.add_header("Content-Type", "application/json")
            return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    """
    suite = write_suite(tmp_path, a_py=code.replace("NAME", "a"), b_py=code.replace("NAME", "b"))

    def echoing(model):
        return ScriptedServer(lambda body: f"{model} {body['messages'][-1]['content']}")

    with echoing("x") as x, echoing("y") as y:
        agents = {name: f"{suite}/{name}.py:agent" for name in "ab"}
        flags = "--agent", agents["a"], "--agent", agents["b"], "--env", "P=1", "--env", "P=2"
        output = run(suite, *flags, "--model", x.model, "--model", y.model, "--json")

    assert {label: said(label) for label in passed(output)} == {
        f"{agents[agent]} {server.model} P={value}": [f"{model} {agent} {value}"]
        for agent in "ab"
        for model, server in (("x", x), ("y", y))
        for value in "12"
    }


def test_a_model_that_is_refused_does_not_stop_the_others(tmp_path):
    with ScriptedServer(paying) as good, ScriptedServer(lambda _: error(401)) as bad:
        output = run(write_suite(tmp_path), "--model", good.model, "--model", bad.model, "--json")

    assert passed(output) == {good.model: 1, bad.model: 0}
    assert output.status == 3
    assert f"stopped: {bad.model}:" in output.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "workers", [(), pytest.param(("--processes", 2), marks=pytest.mark.slow)], ids=["here", "dask"]
)
def test_runs_share_the_cap_stop_level_and_resume_as_one(tmp_path, monkeypatch, workers):
    playing = most = 0

    async def respond(body):
        nonlocal playing, most
        most = max(most, playing := playing + 1)
        await asyncio.sleep(0.05 * ("mini" in body["model"]))
        playing -= 1
        return "No."

    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789abcdef")
    with ScriptedServer(respond) as server:
        models = [
            w for n in ("gpt-4o", "gpt-4o-mini") for w in ("--model", f"openai/{n}@{server.url}")
        ]
        flags = *models, "-n", 12, "-j", 2, "--json", *workers
        capped = cli("run", write_suite(tmp_path), *flags, "--max-cost", 0.0015)
        fast, slow = (each["trials"]["failed"] for each in capped.json["runs"])
        spent = sum(each["cost"] for each in capped.json["runs"])
        resumed = cli("resume", "--json")

    assert capped.status == 3
    assert 0 < slow < 12
    assert abs(fast - slow) <= 2
    assert most <= 2
    assert 0.0015 <= spent < 0.0025
    assert [each["trials"]["failed"] for each in resumed.json["runs"]] == [12, 12]
    assert resumed.status == 0


@pytest.mark.slow
def test_workers_get_each_runs_variables(tmp_path):
    suite = write_suite(tmp_path, agent_py=AGENT)

    output = run(suite, "--agent", f"{suite}/agent.py:agent", *BOTH, "--processes", 2, "--json")

    assert passed(output) == {"CENTS=1": 0, "CENTS=2500": 1}


@pytest.mark.parametrize(
    "keys", [["sk-one-0123456789abcdef", "sk-two-0123456789abcdef"], ["Zq7x9w"]]
)
@pytest.mark.slow
def test_a_key_is_stored_masked_and_given_again_on_resume(tmp_path, keys):
    code = AGENT.replace("os.environ.get('NOTE')", "os.environ['SHOP_API_KEY'][::-1]")
    suite = write_suite(tmp_path / "bank", agent_py=code)
    given = [word for key in keys for word in ("--env", f"SHOP_API_KEY={key}")]
    flags = "--agent", f"{suite}/agent.py:agent", "--env", "CENTS=2500", "--max-time", "0.000001"
    first = run(suite, *flags, *given, "--isolate")
    forget_secrets()

    refused, other = cli("resume"), cli("resume", *given, "--env", "CENTS=1")
    resumed = cli("resume", *given)

    assert (first.status, refused.status, other.status, resumed.status) == (3, 2, 2, 0)
    assert "--env 'SHOP_API_KEY=" in refused.err
    runs = cli("list", "--json").json["runs"][::-1]
    assert [said(each["label"])[0].split()[-1][::-1] for each in runs] == keys
    stored = b"".join(path.read_bytes() for path in everyrun.load_run().store.glob("results.db*"))
    assert not any(key in first.out + first.err + resumed.out for key in keys)
    assert not any(key.encode() in stored for key in keys)


@pytest.mark.slow
def test_a_label_means_its_newest_run_and_shows_wherever_the_run_does(tmp_path):
    suite = write_suite(tmp_path / "bank")
    run(suite, "--agent", "noop", "--label", "nightly")
    newest = run(suite, "--agent", "reference", "--label", "nightly", "--json").json["run"]
    run(suite, "--agent", "noop")

    assert cli("show", "nightly", "--json").json["run"] == newest
    assert cli("compare", "noop", "nightly", "--json").json["b"]["label"] == "nightly"
    for command in (["show", newest], ["list"], ["compare", "noop", newest]):
        assert "nightly · reference" in cli(*command).out
    for kind in ("markdown", "junit"):
        assert "nightly" in cli("export", newest, "--format", kind).out
    (row,) = csv.DictReader(io.StringIO(cli("export", newest, "--format", "csv").out))
    assert row["label"] == "nightly"
    cli("export", newest, "-o", tmp_path / "run.jsonl")
    assert json.loads((tmp_path / "run.jsonl").read_text())["label"] == "nightly"
    assert cli("import", tmp_path / "run.jsonl", "--json").json["label"] == "nightly"
    cli("report", "-o", tmp_path / "site")
    assert "nightly" in (tmp_path / "site/index.html").read_text()


def test_a_dry_run_forecasts_each_run_and_plays_none(tmp_path):
    suite = write_suite(tmp_path)

    runs = run(suite, *SCRIPTS, "--dry-run", "--json").json["runs"]

    assert [(each["label"], each["trials"]["planned"]) for each in runs] == [
        ("noop", 1),
        ("reference", 1),
    ]
    assert "All 2 runs" in run(suite, *SCRIPTS, "--dry-run").out
    assert cli("list", "--json").json["runs"] == []


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.slow
def test_the_function_gives_each_call_its_own_variables(tmp_path, monkeypatch, as_function):
    suite = write_suite(tmp_path, agent_py=AGENT)
    monkeypatch.setenv("CENTS", "7")
    agent = f"{suite}/agent.py:agent"
    if as_function:
        agent = runpy.run_path(str(suite / "agent.py"))["agent"]

    results = [
        everyrun.run(suite, agent=agent, trials=1, env={"CENTS": cents}, label=f"pays {cents}")
        for cents in ("1", "2500")
    ]

    assert [result.summary.trials.passed for result in results] == [0, 1]
    assert everyrun.load_run("pays 1").id == results[0].id
    assert os.environ["CENTS"] == "7"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--env", "PROMPT"], "write NAME=VALUE"),
        (["--env", "=x"], "a name has letters"),
        (["--label", "latest"], "a label cannot"),
        (["--seed", "1", "--seed=2"], "'--seed': it takes one value"),
        (["--trials", "2"], "it takes one value"),
        ([w for n in range(101) for w in ("--env", f"A={n}")], "over 100 runs"),
    ],
)
def test_what_cannot_be_meant_is_refused(tmp_path, flags, message):
    output = run(write_suite(tmp_path), "--agent", "noop", *flags)

    assert output.status == 2
    assert message in output.err


def test_every_command_refuses_two_values_and_takes_one_twice():
    assert "takes one value" in cli("check", "retail", "--python", "a", "--python", "b").err
    assert "takes one value" in cli("export", "--format", "csv", "--format", "junit").err
    assert cli("list", "--limit", 1, "--limit", 1).status == 0


@pytest.mark.parametrize("command", [["replay"], ["diagnose", "--prove"]])
def test_a_command_that_makes_no_matrix_refuses_two_values_of_a_variable(tmp_path, command):
    everyrun.run(write_suite(tmp_path), agent="reference", trials=1)
    twice = [*command, "latest", "--env", "A=1", "--env", "B=x=y", "--env"]

    assert cli(*twice, "A=1").status == 0
    assert "A has two values" in cli(*twice, "A=2").err
