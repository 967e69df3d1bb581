"""A checkout in tau2-bench's shape, run and replayed."""

import json
from pathlib import Path

import pytest
from support.scripted import ScriptedServer, calls, in_order
from support.suites import cli

import everyrun

pytestmark = pytest.mark.slow

MODULES = """
    config registry agent/llm_agent data_model/tasks data_model/message orchestrator/orchestrator
    user/user_simulator evaluator/evaluator_action evaluator/evaluator_communicate
    evaluator/evaluator_env evaluator/evaluator_nl_assertions
"""
RENT = ("rent", {"bike": "B1", "days": 2})
ACTION = {"name": "rent", "arguments": RENT[1]}
CRITERIA = {
    "rent": {
        "actions": [ACTION | {"arguments": {"bike": "B2", "days": 2}}],
        "communicate_info": ["$10"],
    },
    "unlock": {
        "actions": [ACTION, {"name": "open_lock", "requestor": "user"}],
        "env_assertions": [{"func_name": "is_open"}],
        "reward_basis": ["ENV_ASSERTION", "ACTION"],
    },
    "refuse": {},
    "polite": {"nl_assertions": ["It is polite."], "reward_basis": ["DB", "NL_ASSERTION"]},
}
TASKS = [{"id": id, "evaluation_criteria": criteria} for id, criteria in CRITERIA.items()]


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "bench"
    alias = "import sys, tau2.tiny_bench\nsys.modules[__name__] = tau2.tiny_bench\n"
    files = {f"src/tau2/{name}.py": alias for name in MODULES.split()} | {
        "src/tau2/tiny_bench.py": Path(__file__).with_name("tiny_bench.py").read_text(),
        "data/tau2/domains/bikes/tasks.json": json.dumps(TASKS),
        ".env": "FROM_DOTENV=1",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def play(checkout, task, agent_says, user_says=("A bike, please.", "###STOP###"), **options):
    with (
        ScriptedServer(in_order(*agent_says)) as agent,
        ScriptedServer(in_order(*user_says)) as user,
    ):
        models = {"model": agent.model, "user_model": user.model}
        result = everyrun.run(checkout, tasks=[f"bikes/{task}"], trials=1, **models, **options)
        return next(result.trials()), agent, user


def test_both_sides_get_its_prompts_and_tools_and_each_write_has_its_step(checkout):
    user_says = "A bike, please.", calls(("open_lock", {})), "Thanks. ###STOP###"

    trial, agent, user = play(checkout, "unlock", [calls(RENT), "Open it."], user_says)

    asked = [server.requests[-1] for server in (agent, user)]
    assert [each["messages"][0]["content"] for each in asked] == [
        "Policy: Rent bikes for $5.",
        "Scenario: You want a bike. It costs $5.",
    ]
    tools = [[tool["function"]["name"] for tool in each["tools"]] for each in asked]
    assert tools == [["rent", "variables"], ["open_lock"]]
    assert trial.outcome == "passed"
    assert [str(change) for step in trial.steps for change in step.changes] == [
        'update bikes[bike_id="B1"]: rental.days 0 → 2',
        "update user_lock[row=1]: released false → true",
    ]
    assert trial.steps[-1].user_calls[0].changes[0].changed_columns == ["open"]


def test_a_wrong_write_shows_its_field_and_its_step_also_after_a_regrade(checkout):
    trial, *_ = play(checkout, "rent", [calls(("rent", {"bike": "B2", "days": 3})), "$10"])

    assert trial.problem == 'bikes[bike_id="B2"].rental.days: expected 2, got 3'
    assert trial.harmful
    assert cli("regrade", "latest").status == 0
    shown = " ".join(cli("show", "latest", "bikes/rent", 0).out.split())
    assert "rental.days 2 3 step 5" in shown


def test_a_number_that_only_hashes_otherwise_is_named(checkout):
    trial, *_ = play(checkout, "rent", [calls(("rent", {"bike": "B2", "days": 2.0})), "$10"])

    assert trial.outcome == "failed"
    assert "2.0" in trial.problem


def test_its_process_has_no_key_and_answers_for_tools_that_it_lacks(checkout, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-the-benchmark")

    trial, *_ = play(checkout, "refuse", [calls(("variables", {}), ("open_lock", {})), "No."])

    variables, refusal = (step.text for step in trial.steps if step.role == "tool")
    assert "TAU2_DATA_DIR" in variables
    assert not {"OPENAI_API_KEY", "FROM_DOTENV"}.intersection(variables.split())
    assert refusal == "Error: no open_lock here"


@pytest.mark.parametrize(
    ("agent_says", "turns", "problem"),
    [
        ("No.", 29, None),  # More than --max-turns allows by default.
        ("No.", 30, "the conversation reached its limit of 60 steps"),
        (calls(("fly", {})), 1, "the conversation reached its limit of 3 failed calls"),
    ],
)
def test_its_limits_fail_a_trial_whose_state_is_right(checkout, agent_says, turns, problem):
    trial, *_ = play(checkout, "refuse", [agent_says], [*["Please?"] * turns, "###STOP###"])

    assert (trial.outcome == "passed", trial.problem) == (problem is None, problem)


def test_a_limit_that_is_given_holds_even_at_our_default(checkout):
    trial, *_ = play(checkout, "refuse", ["No."], [*["Please?"] * 25, "###STOP###"], max_turns=20)

    assert (trial.ended, trial.outcome) == ("turn_limit", "failed")


def test_each_model_has_its_own_temperature(checkout):
    options = {"user_temperature": 0, "judge_temperature": 0.5}
    with ScriptedServer(in_order('{"It is polite.": true}')) as judge:
        _, agent, user = play(checkout, "polite", ["No."], judge_model=judge.model, **options)

    assert [each.requests[-1].get("temperature") for each in (agent, user, judge)] == [None, 0, 0.5]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ('```json\n{"It is polite.": true}\n```', "passed"),
        ('{"It is polite.": false}', "failed"),
        ("{}", "errored"),
    ],
)
def test_only_a_judges_yes_to_each_question_passes(checkout, reply, outcome):
    with ScriptedServer(in_order(reply)) as judge:
        trial, *_ = play(checkout, "polite", ["No, sorry."], judge_model=judge.model)

    assert trial.outcome == outcome
    assert "No, sorry." in judge.requests[-1]["messages"][0]["content"]


def test_questions_with_no_judge_are_refused(checkout):
    with pytest.raises(everyrun.InputError, match="need --judge-model"):
        everyrun.run(checkout, agent="reference", trials=1)


def test_a_write_that_a_fault_took_back_does_not_count(checkout):
    faults = ["lost_write", "lost_reply"]

    result = everyrun.run(checkout, agent="reference", tasks=["*/rent"], trials=1, faults=faults)

    assert {trial.variant: (trial.outcome, len(trial.changes)) for trial in result.trials()} == {
        "base": ("passed", 1),
        "lost_write": ("failed", 0),
        "lost_reply": ("passed", 1),
    }


def test_an_idle_agent_gets_no_help_from_the_user_and_a_domain_has_its_figures(checkout):
    tasks = ["--task=*/unlock", "--task=*/refuse"]

    assert (
        "bikes, 2 tasks: pass^1 100.0%"
        in cli("run", checkout, *tasks, "--agent=reference", "-n1").out
    )
    idle = everyrun.run(checkout, agent="noop", tasks=["*/unlock"], trials=1)
    assert not any(step.user_calls for step in next(idle.trials()).steps)


def said(role, text):
    return [{"role": role, "content": text}]


def called(role, name, arguments, result):
    call = {"id": name, "name": name, "arguments": arguments, "requestor": role}
    answer = {"role": "tool", "id": name, "content": result, "requestor": role}
    return [{"role": role, "tool_calls": [call]}, answer]


OPENING = said("assistant", "Rentals here.") + said("user", "A bike, please.")
RENTED = called("assistant", *RENT, "rented")
STOP = said("user", "###STOP###")


def write_results(path, criteria, runs, agent="llm_agent"):
    """Its one task has an id that the checkout gives to another."""
    simulations = [
        {
            "task_id": "refuse",
            "trial": n,
            "messages": messages,
            "termination_reason": ending,
            "reward_info": info,
        }
        for n, (messages, ending, info) in enumerate(runs)
    ]
    info = {"environment_info": {"domain_name": "bikes"}, "agent_info": {"implementation": agent}}
    tasks = [{"id": "refuse", "evaluation_criteria": criteria}]
    path.write_text(json.dumps({"info": info, "tasks": tasks, "simulations": simulations}))
    return path


def outcomes(result):
    return [trial.outcome for trial in sorted(result.trials(), key=lambda trial: trial.number)]


def test_a_replay_has_the_embedded_tasks_and_fails_each_abnormal_ending(checkout, tmp_path):
    work = (
        OPENING + RENTED + said("assistant", "Open it.") + called("user", "open_lock", {}, "open")
    )
    endings = "max_steps", "timeout", "too_many_errors", "user_error", "agent_error", "new_reason"
    runs = [(work + STOP, "user_stop", {"reward": 1}), *((work, e, {"reward": 0}) for e in endings)]
    results = write_results(tmp_path / "results.json", CRITERIA["unlock"], runs)

    replayed = everyrun.replay(results, suite=checkout)

    assert outcomes(replayed) == ["passed", *["failed"] * len(endings)]
    assert outcomes(everyrun.replay(replayed.run.id)) == outcomes(replayed)
    with (
        ScriptedServer(in_order("Goodbye.")) as agent,
        ScriptedServer(in_order("###STOP###")) as user,
    ):
        models = {"model": agent.model, "user_model": user.model}
        (fork,) = everyrun.fork(replayed.run.id, "refuse", 0, step=5, trials=1, **models).trials()
    assert fork.problem == "is_open fails: user_lock[row=1].open: expected true, got false"


def test_a_replay_takes_the_recorded_judges_answer_and_assumes_none(checkout, tmp_path):
    def run(words, met):
        answers = [] if met is None else [{"nl_assertion": "It is polite.", "met": met}]
        info = {"reward": int(met is not False), "nl_assertions": answers}
        return OPENING + said("assistant", words) + STOP, "user_stop", info

    runs = [run("No.", True), run("No.", False), run("Never.", None)]
    results = write_results(tmp_path / "results.json", CRITERIA["polite"], runs)

    assert outcomes(everyrun.replay(results, suite=checkout)) == ["passed", "failed", "errored"]


def test_an_agent_alone_has_both_sides_tools_and_must_say_that_it_is_done(checkout, tmp_path):
    work = RENTED + called("assistant", "open_lock", {}, "open")
    runs = [
        (work + said("assistant", "###STOP###"), "agent_stop", {"reward": 1}),
        (work + said("assistant", "Anything else?"), "agent_stop", {"reward": 0}),
    ]
    results = write_results(tmp_path / "results.json", CRITERIA["unlock"], runs, "llm_agent_solo")

    assert outcomes(everyrun.replay(results, suite=checkout)) == ["passed", "failed"]
    script = calls(RENT), calls(("open_lock", {})), calls(("done", {}))
    assert play(checkout, "unlock", script, env={"TAU2_SOLO": "1"})[0].outcome == "passed"


def test_an_interpreter_that_lacks_its_packages_is_named(checkout):
    (checkout / "src/tau2/config.py").write_text("import a_package_of_its_own")

    with pytest.raises(everyrun.InputError, match=r"a_package_of_its_own.*Give --python"):
        everyrun.run(checkout, agent="noop")
