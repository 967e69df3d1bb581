"""Playing families, wordings and personas, and reading their results."""

import pytest
from support.scripted import ScriptedServer
from support.suites import FILES, cli, write_suite

import everyrun
from everyrun.records import Task
from everyrun.suites import draw_wording_and_persona

GREET = """
    - id: greet
      for_each: [Ada, Ben]
      request: ["Please greet {{ item }}.", "hi 2 {{ item }}"]
      user: {goal: Be greeted., persona: [terse, pushy], replies: [Thanks.]}
      expect: {changes: [], never_says: [calm down]}
"""
PAY = """
    - id: pay
      for_each: ROWS
      request: ["Pay Ben {{ item }} cents.", "{{ item }}c to ben"]
      solution:
        - pay: {payer: 1, payee: 2, cents: "{{ item }}"}
        - say: Paid.
      expect:
        sql: {query: "SELECT cents FROM payments", rows: ["{{ item }}"]}
"""


def model(body):
    """As the user it shouts if it is pushy, and as the agent it answers shouting rudely."""
    system, last = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "You are playing" in system:
        return "NOW! <END>" if "impatient" in system else "ok <END>"
    return "Calm down." if last == "NOW!" else "Hello."


def test_failing_only_with_a_pushy_user_shows(tmp_path):
    folder = write_suite(tmp_path, tasks_yaml=GREET)
    with ScriptedServer(model) as server:
        shown = cli("run", folder, "--model", server.model, "-n", 4).out
    summary = cli("show", "latest", "--json").json
    page = cli("export", "--format", "markdown").out

    assert {
        name: (its["passed"], its["failed"]) for name, its in summary["by_persona"].items()
    } == {
        "pushy": (0, 4),
        "terse": (4, 0),
    }
    assert [(each["task"], each["wording"], each["failed"]) for each in summary["by_wording"]] == [
        ("greet", "Please greet {{ item }}.", 2),
        ("greet", "hi 2 {{ item }}", 2),
    ]
    assert (summary["families"], summary["by_family"]["greet"]["tasks"]) == (1, 2)
    assert "pushy 0/4 0.0% 4 100.0% on the same tasks" in " ".join(shown.split())
    assert "| `pushy` | 0/4 | 0.0% |" in page


def test_a_wording_that_fails_is_named_and_a_script_plays_no_persona(tmp_path):
    def agent(conversation):
        return "Calm down." if conversation.messages[-1]["content"].startswith("hi") else "Hello."

    result = everyrun.run(write_suite(tmp_path, tasks_yaml=GREET), agent=agent, trials=2)

    assert "By wording: greet" in (shown := cli("show", "latest").out)
    assert "hi 2 {{ item }} 0/2" in " ".join(shown.split())
    assert {trial.persona for trial in result.trials()} == {None}
    assert not result.summary.by_persona
    assert "No persona was played" in result.run.warnings[0]
    assert not everyrun.run(tmp_path, agent="noop", trials=1).run.warnings


@pytest.mark.parametrize(("wordings", "personas"), [(2, 2), (4, 2), (3, 5), (4, 6)])
def test_the_first_trials_cover_each_wording_and_persona_and_then_each_pair(wordings, personas):
    texts = {f"w{n}": "" for n in range(wordings)}
    task = Task(id="t", request="", wordings=texts, personas=tuple("abcdef"[:personas]))

    draws = [
        draw_wording_and_persona(task, number, seed=3) for number in range(wordings * personas)
    ]

    first = draws[: max(wordings, personas)]
    assert [len(set(column)) for column in zip(*first, strict=True)] == [wordings, personas]
    assert len(set(draws)) == len(draws)
    assert len({draw_wording_and_persona(task, 0, seed) for seed in range(20)}) > 1


@pytest.mark.slow
def test_a_late_member_is_prepared_when_played_and_its_mistake_errors_only_itself(tmp_path):
    rows = [*range(1, 10), 10**6]  # The last is more than the wallet holds.
    folder = write_suite(tmp_path, tasks_yaml=PAY.replace("ROWS", str(rows)))

    assert cli("run", folder, "--agent", "reference", "--dry-run").status == 0
    summary = everyrun.run(folder, agent="reference", trials=1).summary

    assert (summary.trials.passed, summary.trials.errored, summary.complete) == (9, 1, False)
    assert 'task "pay:1000000": its solution\'s call to "pay" failed' in str(*summary.errors)
    checks = [planned.checks for planned in summary.run.plan]
    cli("regrade", "latest")
    assert [p.checks for p in everyrun.load_run("latest").run.plan] == checks


@pytest.mark.slow
def test_workers_and_a_resume_play_the_same_sample_and_draws(tmp_path):
    query = "SELECT a.id * 100 + b.id * 10 + c.id AS item FROM wallets a, wallets b, wallets c"
    folder = write_suite(tmp_path, tasks_yaml=PAY.replace("ROWS", query))

    def played(result):
        return sorted(
            (t.task, t.number, t.wording, t.steps[1].text, t.outcome) for t in result.trials()
        )

    here = played(everyrun.run(folder, agent="reference", trials=2, sample=10))
    cli("run", folder, "--agent", "reference", "-n", 2, "--sample", 10, "--max-time", "0.001")
    assert cli("resume", "latest", "--processes", 2).status == 0

    assert played(everyrun.load_run("latest")) == here
    assert len(here) == 20


def test_a_resume_refuses_members_whose_values_have_changed(tmp_path):
    schema = FILES["schema.sql"] + "UPDATE wallets SET holder = hex(randomblob(8));"
    tasks = """
        - {id: f, for_each: "SELECT id, holder FROM wallets", request: "{{ holder }}",
           expect: {changes: []}}
    """
    folder = write_suite(tmp_path, schema_sql=schema, tasks_yaml=tasks)
    cli("run", folder, "--agent", "noop", "-n", 1)

    resumed = cli("resume", "latest")

    assert (resumed.status, "the row of f:1 changed" in resumed.err) == (2, True)
