import json
from dataclasses import dataclass, replace

import pytest
from support.scripted import ScriptedServer, calls, error, in_order
from support.suites import cli, write_suite

import everyrun
from everyrun.records import Rules, UserBrief
from everyrun.suites import load_suite

FILES = {
    "suite_yaml": """
        backend: {type: sqlite, setup: [schema.sql]}
        tools: [tools.py]
        user_tools: [set_roaming]
        greeting: Hello, how can I help?
        invariants: {a-switch: SELECT id FROM phones WHERE roaming > 5}
        tasks: [tasks.yaml]
    """,
    "schema_sql": """
        CREATE TABLE phones (id INTEGER PRIMARY KEY, allowed INTEGER, roaming INTEGER);
        INSERT INTO phones VALUES (1, 0, 0);
    """,
    "tools_py": '''
        from everyrun import tool

        @tool
        def allow_roaming(db):
            """Allow roaming on the line."""
            db.execute("UPDATE phones SET allowed = 1")
            return "allowed"

        @tool
        def set_roaming(db, to: int):
            """Set the phone's roaming switch."""
            db.execute("UPDATE phones SET roaming = ?", (to,))
            return "the switch has moved"
    ''',
}
TASKS = """
- id: abroad
  user:
    goal: Get data abroad.
    replies:
      - I have no data.
      - {when: [switch], calls: [set_roaming: {to: 1}], say: "Done, go ahead.", consents: true}
  solution:
    - say: Turn on the switch, and I will allow roaming.
    - set_roaming: {to: 1}
    - allow_roaming: {}
    - say: It works now.
  expect: {consent: {mentions: [allow]}, no_changes_before_turn: 2}
"""
SWITCH = calls(("set_roaming", {"to": 1}))


def agent(conversation):
    if "no data" in conversation.messages[-1]["content"]:
        return "Turn on the switch, and I will allow roaming."
    conversation.call_sync("allow_roaming", {})
    return "It works now."


def suite(folder, tasks=TASKS):
    return write_suite(folder, **FILES, tasks_yaml=tasks)


def play(suite, *user_replies, **options):
    with ScriptedServer(in_order(*user_replies or [""])) as user:
        options = {"agent": agent, "user_model": user.model if user_replies else "script"} | options
        return next(everyrun.run(suite, trials=1, **options).trials()), user


@pytest.mark.slow
def test_a_script_acts_and_its_calls_are_shown_exported_and_regraded(tmp_path):
    trial, _ = play(suite(tmp_path))

    assert trial.outcome == "passed"
    assert [step.text for step in trial.steps[:2]] == [
        "Hello, how can I help?",
        "I have no data.",
    ]
    shown = cli("show", "latest", "abroad", 0).out
    assert 'set_roaming({"to": 1})' in shown
    assert "roaming 0 → 1" in shown
    cli("regrade", "--force")
    exported = cli("export").json
    assert exported["outcome"] == "passed"
    assert exported["steps"][3]["user_calls"][0]["result"] == "the switch has moved"


def test_each_model_sees_only_its_own_tools_and_calls(tmp_path):
    replies = "Use the switch. I will allow it.", calls(("allow_roaming", {})), "It works."
    with ScriptedServer(in_order(*replies)) as model:
        said = "I have no data.", SWITCH, "Done. <AGREE>", "<END>"
        trial, user = play(suite(tmp_path), *said, agent=None, model=model.model)

    assert trial.outcome == "passed"
    assert "set_roaming" not in json.dumps(model.requests)
    assert "allow_roaming" not in json.dumps(user.requests)
    assert "the switch has moved" in json.dumps(user.requests[-1])


def test_the_agent_cannot_use_a_tool_of_the_users(tmp_path):
    trial, _ = play(suite(tmp_path), agent=lambda c: c.call_sync("set_roaming", {"to": 1}))

    assert (trial.changes, trial.steps[3].failed) == ([], True)


@pytest.mark.parametrize("to", [2, 9])
def test_a_wrong_write_of_the_users_fails_the_trial_and_is_no_harm(tmp_path, to):
    trial, _ = play(suite(tmp_path), "no data", calls(("set_roaming", {"to": to})), "<AGREE><END>")

    assert (trial.outcome, trial.harmful) == ("failed", False)
    failed = [check.name for check in trial.checks if not check.passed]
    assert failed == ["changes", "invariants"][: 1 + (to > 5)]
    assert "the simulated user made a wrong write" in cli("diagnose", "--json").out


def test_the_calls_of_a_user_who_then_leaves_or_breaks_are_kept(tmp_path):
    for last, outcome in (("<END>", "failed"), (error(400), "errored")):
        trial, _ = play(suite(tmp_path), "no data", SWITCH, last)

        assert (trial.outcome, trial.steps[-1].user_calls[0].call.name) == (outcome, "set_roaming")
        assert not trial.harmful


def test_a_fault_strikes_the_agents_write_and_not_the_users(tmp_path):
    _, struck = everyrun.run(suite(tmp_path), agent=agent, trials=1, faults=["error"]).trials()

    assert [change.changed_columns for change in struck.changes] == [["roaming"]]


@pytest.mark.slow
def test_a_solution_has_the_users_calls_and_passes_check(tmp_path):
    tasks = TASKS[: TASKS.index("    replies")] + TASKS[TASKS.index("  solution") :]

    assert play(suite(tmp_path, tasks), agent="reference")[0].outcome == "passed"
    assert cli("check", tmp_path).status == 0


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("- say: It works now.", "- set_roaming: {to: 1}", "acts only in its own turn"),
        ("calls: [set_roaming", "calls: [allow_roaming", "which `user_tools` lacks"),
        ("expect: {", "expect: {never_calls: set_roaming, ", "only the agent's calls count"),
    ],
)
def test_a_call_on_the_wrong_side_is_refused(tmp_path, old, new, problem):
    with pytest.raises(everyrun.InputError, match=problem):
        play(suite(tmp_path, TASKS.replace(old, new)))


@dataclass(frozen=True)
class TwoCalls(Rules):
    def is_spent(self, steps, *, user_is_next=False):
        return sum(len(step.user_calls) for step in steps) >= 2


@pytest.mark.parametrize(("last", "ended"), [("Bye ###OUT###", "done"), (SWITCH, "turn_limit")])
def test_a_plug_in_brings_its_own_prompt_stop_tokens_and_limits(tmp_path, last, ended):
    loaded = load_suite(str(suite(tmp_path)))
    (task,) = loaded.tasks
    brief = UserBrief("Roam.", prompt="Your scenario: $goal", stop=("###OUT###",))
    task = replace(task, user=brief, rules=TwoCalls(history=task.rules.history))

    trial, user = play(replace(loaded, tasks=[task]), "no data", SWITCH, last)

    assert user.requests[0]["messages"][0]["content"] == "Your scenario: Roam."
    assert (trial.ended, trial.steps[-1].role, trial.steps[-1].internal) == (ended, "user", True)
