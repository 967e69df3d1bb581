"""`resume` adds trials of the same thing, and samples no finished conversation again."""

import pytest
from support.scripted import ScriptedServer, in_order
from support.suites import FILES, cli, write_suite

import everyrun

PAY = """
    import os, pathlib
    HERE = pathlib.Path(__file__).parent

    def agent(conversation):
        {reads}
        with open("calls.txt", "a") as log:
            log.write("called")
        conversation.record(usage=dict(input_tokens=1, output_tokens=1, cost=1))
        conversation.call_sync("pay", dict(payer=1, payee=2, cents=2500))
        return "I paid 25."
"""


@pytest.fixture
def begin(tmp_path, monkeypatch):
    """Plays part of a run, in a project with a few more files."""
    monkeypatch.chdir(tmp_path)
    for name in (
        "prompts/en.txt",
        "notes.txt",
        "calls.txt",
        "greeting.md",
        "lib/words.js",
        "agent.md",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("one")
    (tmp_path / ".env").write_text("TONE=warm\nSHOP_API_KEY=first\n")

    def begin(reads="", agent="agent.py:agent", **files):
        write_suite(tmp_path, agent_py=PAY.format(reads=reads), **files)
        result = everyrun.run(".", agent=agent, trials=3, jobs=1, max_cost=1)
        assert result.summary.trials.missing

    return begin


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reads", "edited", "named"),
    [
        ('(HERE / "greeting.md").read_text()', "greeting.md", "greeting.md"),
        ('(HERE / "prompts" / ("en" + ".txt")).read_text()', "prompts/en.txt", "prompts/en.txt"),
        ("pathlib.Path(f'prompts/{\"en\"}.txt').read_text()", "prompts/en.txt", "prompts/en.txt"),
        ('[p.read_text() for p in HERE.glob("*.md")]', "greeting.md", "greeting.md"),
        ('os.listdir("prompts")', "prompts/new.txt", "prompts/"),
        ('pathlib.Path(os.environ["WORDS"]).read_text()', "greeting.md", "greeting.md"),
        ('pathlib.Path(__file__).with_suffix(".md").read_text()', "agent.md", "agent.md"),
        ("", ".env", ".env"),
    ],
)
def test_a_changed_file_that_the_agent_reads_is_refused(
    begin, tmp_path, monkeypatch, reads, edited, named
):
    monkeypatch.setenv("WORDS", "greeting.md")
    begin(reads)
    (tmp_path / edited).write_text("TONE=cold")

    refused, forced = cli("resume"), cli("resume", "--force", "--json")

    assert (refused.status, named in refused.err) == (2, True)
    assert (forced.status, named in forced.json["warnings"][0]) == (0, True)


def test_a_changed_file_that_a_tool_reads_is_refused(begin, tmp_path):
    begin(tools_py=FILES["tools.py"] + "\n        FEES = 'greeting.md'\n")
    (tmp_path / "greeting.md").write_text("two")

    assert "greeting.md changed" in cli("resume").err


@pytest.mark.parametrize("edited", ["greeting.md", "lib/words.js", "notes.txt"])
def test_a_changed_file_that_a_command_names_is_refused(begin, tmp_path, edited):
    script = """
        # As `require("./lib/words")` would.
        cat greeting.md > /dev/null
        echo '{"reply": "No.", "usage": {"input_tokens": 1, "output_tokens": 1, "cost": 1}}'
    """
    begin(agent="cmd:sh agent.sh --notes=notes.txt", agent_sh=script)
    (tmp_path / edited).write_text("two")

    assert f"{edited} changed" in cli("resume").err


def test_logs_new_keys_and_files_that_nothing_reads_may_change(begin, tmp_path):
    begin()
    (tmp_path / "notes.txt").write_text("two")
    (tmp_path / ".env").write_text("TONE=warm\nSHOP_API_KEY=second\n")

    done = cli("resume", "--json")

    assert (done.status, done.json["warnings"]) == (0, [])


@pytest.mark.parametrize(("name", "status"), [("SHOP_MODEL", 2), ("SHOP_RETRIES", 0)])
def test_a_changed_variable_is_refused_or_noted(begin, monkeypatch, name, status):
    begin(f'os.environ.get("{name}")')
    monkeypatch.setenv(name, "2")

    done = cli("resume")

    assert (done.status, f"${name} changed" in " ".join(done.err.split())) == (status, True)


def test_a_trial_whose_judge_broke_is_judged_again_and_not_played_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tasks = FILES["tasks.yaml"].rstrip() + "\n            judge: ['Was it polite?']"
    write_suite(tmp_path, tasks_yaml=tasks, agent_py=PAY.format(reads=""))
    with ScriptedServer(in_order("Perhaps.", "No.")) as judge:
        first = everyrun.run(".", agent="agent.py:agent", trials=1, judge_model=judge.model)
        assert first.summary.trials.errored == 1

        done = cli("resume", "--json").json

    assert (done["trials"]["failed"], done["restarts"]) == (1, 0)
    assert (done["usage"]["agent"]["cost"], done["usage"]["judge"]["calls"]) == (1, 2)
    assert (tmp_path / "calls.txt").read_text() == "called"


def test_a_cache_that_a_later_trial_writes_is_no_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cache.json").write_text("{}")
    reads = 'conversation.trial_id[0] == "1" and (HERE / "cache.json").write_text("[]")'
    write_suite(tmp_path, agent_py=PAY.format(reads=reads))
    everyrun.run(".", agent="agent.py:agent", trials=3, jobs=1, max_cost=2)

    assert ((tmp_path / "cache.json").read_text(), cli("resume").status) == ("[]", 0)
