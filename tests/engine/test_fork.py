import asyncio
import json

import pytest
from support.recordings import edit, exported, holds_then_settles, made, write_holds
from support.scripted import Raw, Say, ScriptedServer, calls, error, in_order
from support.suites import MORE_TASKS, PAY_BEN, cli, write_suite

import everyrun
from everyrun.engine import open_forks
from everyrun.store import Store

LOOK = ("get_wallet", {"wallet_id": 1})
TOO_LITTLE = ("pay", PAY_BEN[1] | {"cents": 25})


def pays(body):
    last = body["messages"][-1]["content"]
    return "I paid 25." if last == "paid" else calls(PAY_BEN)


@pytest.fixture
def server(tmp_path):
    """It has failed trial 0 of pay-ben at step 5, and from now on does it right."""
    with ScriptedServer(in_order(calls(LOOK), calls(TOO_LITTLE), "I paid 25.")) as server:
        server.run = made("run", write_suite(tmp_path), "--model", server.model, "-n", 1)["run"]
        server.respond, server.requests[:] = pays, []
        yield server


def fork(run, step, *flags, task="pay-ben", n=2, status=0):
    return made("fork", run, task, 0, "--step", step, "-n", n, *flags, status=status)


@pytest.mark.slow
def test_forks_before_the_mistake_pass_and_those_after_it_fail(server):
    before, after = fork(server.run, 5), fork(server.run, 7)

    assert (before["trials"]["passed"], after["trials"]["failed"]) == (2, 2)
    assert before["parent"] == {"run": server.run, "task": "pay-ben", "trial": 0, "step": 5}
    assert (before["pass_at_k"]["1"]["value"], before["pass_hat_k"]) == (1, {})
    assert (len(server.requests), before["usage"]["agent"]["calls"]) == (6, 4)
    assert "pass^" not in cli("show", before["run"]).out


def test_a_replaced_step_is_played_in_place_of_the_models(server):
    line = '{"pay": {"payer": 1, "payee": 2, "cents": 2500}}'

    assert fork(server.run, 5, "--replace", line)["trials"]["passed"] == 2
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--step", 99], "has steps 1 to 7"),
        (["--step", 4, "--replace", '{"say": "No."}'], "Those are steps 3, 5, 7"),
        (["--step", 5, "--replace", '{"pya": {}}'], 'Did you mean "pay"'),
        (["--step", 5, "--replace", "[]"], "one line of a solution"),
    ],
)
def test_a_step_or_a_replacement_that_cannot_work_is_refused(server, flags, expected):
    done = cli("fork", server.run, "pay-ben", 0, *flags)

    assert (done.status, expected in done.err) == (2, True), done.err


@pytest.mark.slow
def test_a_fork_is_refused_if_its_past_now_leaves_other_rows(server, tmp_path):
    edit(tmp_path / "schema.sql", "90000", "80000")

    done = cli("fork", server.run, "pay-ben", 0, "--step", 7)

    assert (done.status, server.requests) == (2, [])
    assert "wallets.cents: was 89975, now 79975" in done.err
    assert [run["run"] for run in cli("list", "--json").json["runs"]] == [server.run]


def test_the_model_is_sent_its_signed_reasoning_and_the_new_ids(tmp_path):
    def signs(body):
        reply = holds_then_settles(body)
        if len(body["messages"]) > 2:
            return reply
        call = {"id": "x1", "function": {"name": "hold", "arguments": '{"cents": 2500}'}}
        message = {"tool_calls": [call], "reasoning_details": [{"signature": "sig"}]}
        return Raw({"choices": [{"message": message, "finish_reason": "tool_calls"}]})

    with ScriptedServer(signs) as server:
        made("run", write_holds(tmp_path), "--model", server.model, "-n", 1)
        summary = fork("latest", 7, task="hold", n=1)

    _, _, held, result, settled, _ = server.requests[-1]["messages"]
    assert (summary["trials"]["passed"], held["reasoning_details"]) == (1, [{"signature": "sig"}])
    assert settled["tool_calls"][0]["function"]["arguments"][10:46] in result["content"]


@pytest.mark.slow
def test_the_fault_and_the_limits_carry_over(tmp_path):
    with ScriptedServer(in_order(calls(PAY_BEN))) as server:
        flags = "--fault", "timeout", "--max-calls", 3, "-n", 1
        made("run", write_suite(tmp_path), "--model", server.model, *flags)
        summary = fork("latest", 5, "--variant", "timeout")

    assert summary["pass_at_k"]["1"]["value"] == 0
    for trial in exported():
        faults = [step["fault"] for step in trial["steps"] if step["role"] == "tool"]
        assert (faults, trial["ended"]) == (["timeout", None, None], "call_limit")


@pytest.mark.slow
def test_forks_and_their_replays_meet_the_fault_at_the_write_that_their_trial_did(tmp_path):
    tasks = json.dumps([{"id": "pay-ben", "request": "Pay.", "solution": [dict([PAY_BEN])] * 5}])
    folder = write_suite(tmp_path, tasks_yaml=tasks)
    made("run", folder, "--agent", "reference", "--fault", "lost_reply", "-n", 1)

    def struck():
        return {step["step"] for trial in exported() for step in trial["steps"] if step["fault"]}

    recorded = struck()
    fork("latest", 3, "--variant", "lost_reply", n=4)
    assert struck() == recorded
    assert made("replay")["pass_hat_k"] == {}
    assert struck() == recorded


@pytest.mark.slow
def test_a_fork_that_keeps_a_reply_which_was_cut_off_ends_there(tmp_path):
    replies = calls(PAY_BEN), Say("I paid 25", finish="length"), "I paid 25."
    with ScriptedServer(in_order(*replies)) as server:
        run = made("run", write_suite(tmp_path), "--model", server.model, "-n", 1)["run"]

        assert [fork(run, step, n=1)["trials"]["passed"] for step in (5, 6)] == [1, 0]


def test_a_user_who_had_left_does_not_come_back(tmp_path):
    folder = write_suite(tmp_path, tasks_yaml=MORE_TASKS)
    with ScriptedServer(in_order("700.00. <END>", "Go on.")) as user:
        flags = "--user-model", user.model, "--task", "pay-rent", "-n", 1
        made("run", folder, "--agent", "reference", *flags)
        assert fork("latest", 5, task="pay-rent")["trials"]["passed"] == 2

    assert len(user.requests) == 1


@pytest.mark.slow
def test_consent_carries_over_and_a_reply_rule_is_not_used_twice(tmp_path):
    tasks = """
        - id: pay-ben
          request: Pay Ben 25.00.
          user: {replies: [{when: [shall i], say: "Yes.", consents: true}]}
          solution: [say: "Shall I?", pay: {payer: 1, payee: 2, cents: 2500}, say: Paid.]
          expect: {consent: {mentions: [shall]}}
    """
    made("run", write_suite(tmp_path, tasks_yaml=tasks), "--agent", "reference", "-n", 1)

    assert fork("latest", 7, "--replace", '{"say": "Shall I again?"}')["trials"]["passed"] == 2
    assert [step["role"] for step in exported()[0]["steps"]].count("user") == 2


@pytest.mark.slow
def test_errored_forks_are_resumed(server):
    server.respond = in_order(calls(PAY_BEN), "I paid 25.", error(402, code="insufficient_quota"))
    stopped = fork(server.run, 5, "-j", 1, status=3)
    server.respond = pays

    assert made("resume", stopped["run"])["trials"]["passed"] == 2


@pytest.mark.slow
def test_no_fork_is_paid_for_twice(server):
    source = everyrun.load_run(server.run)
    trial = source.trial("pay-ben", 0)

    async def play(*batches):
        with Store() as store:
            async with open_forks(source, store, [trial]) as forks:
                assert forks.steps(trial) == [3, 5, 7]
                return [await forks.play(trial, step, n) for step, n in batches][-1]

    asyncio.run(play((5, 1), (5, 2)))
    batch = asyncio.run(play((4, 3)))

    assert (batch.passed, batch.usage.calls, len(server.requests)) == (3, 6, 6)
    assert everyrun.load_run().id == server.run


def test_an_agent_whose_model_calls_were_not_seen_is_told_of_the_gateway(tmp_path):
    write_suite(tmp_path, agent_py="def agent(conversation):\n    return 'No.'")
    made("run", tmp_path, "--agent", f"{tmp_path}/agent.py:agent", "-n", 1)

    assert "--gateway" in cli("fork", "latest", "pay-ben", 0, "--step", 3).err
