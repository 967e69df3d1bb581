import json
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest
from support.recordings import edit, made
from support.scripted import ScriptedServer, calls, error
from support.suites import PAY_BEN, cli, write_suite

import everyrun
from everyrun.diagnosis import diagnose_trials
from everyrun.report.views.proof import ProofView
from everyrun.store import Store

pytestmark = pytest.mark.slow


class Misreads:
    """Pays from whichever wallet it looked up. The first time, that is the wrong one."""

    def __init__(self):
        self.wallets = cycle([3, 1, 1, 1])

    def __call__(self, body):
        results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
        if len(results) < 2:
            return calls(("get_wallet", {"wallet_id": 2 if results else next(self.wallets)}))
        if len(results) == 2:
            is_right = json.loads(results[0])["id"] == 1
            return calls(("pay", PAY_BEN[1] | ({} if is_right else {"payer": 3, "cents": 25})))
        return "I paid 25."


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Its trial went wrong at step 3, and wrote at step 7."""
    with ScriptedServer(Misreads()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        made("run", write_suite(tmp_path), "--model", "openai/gpt-4o-mini", "-n", 1, "-j", 1)
        server.requests.clear()
        yield server


def proof(*flags, status=0):
    return made("diagnose", "--prove", *flags, status=status)["diagnoses"][0]["proof"]


def test_the_misreading_is_named_and_not_the_write_that_the_signals_suspect(server):
    done = cli("diagnose", "--prove", "--json")

    (diagnosis,) = done.json["diagnoses"]
    found = diagnosis["proof"]
    assert (diagnosis["suspects"][0]["step"], found["step"], done.status) == (7, 3, 0)
    assert (found["before"]["passed"], found["before"]["n"], found["after"]["passed"]) == (6, 8, 0)
    assert found["forks"] == done.json["forks_played"] == sum(p["n"] for p in found["points"])
    assert done.json["model_calls"] == found["usage"]["calls"] == len(server.requests)
    assert [move["body"] for move in found["passing"]] == ['get_wallet({"wallet_id": 1})']
    assert "about 50 forks, likely 22k tokens and $0.0042" in done.err


def test_a_proof_is_found_again_and_no_fork_is_paid_for_twice(server):
    first, asked = proof(), len(server.requests)

    assert proof() == first == made("diagnose")["diagnoses"][0]["proof"]
    assert len(server.requests) == asked
    assert made("show", "latest", "pay-ben", 0)["proof"] == first
    assert "Lost at step 3" in cli("show", "latest", "pay-ben", 0).out
    assert made("diagnose", "--all")["diagnoses"][0]["proof"] is None
    assert "wallet_id" not in cli("diagnose", "--mask", "wallet_id").out
    with Store() as store:
        (diagnosis,) = diagnose_trials(everyrun.load_run().trials(), store=store)
    sides = [(point.step, point.side) for point in ProofView(diagnosis.proof).curve if point.side]
    assert sides == [(3, "before"), (5, "after")]
    hint = cli("diagnose").out.split("A fork that passed: everyrun ")[1].splitlines()[0]
    assert made(*hint.split())["outcome"] == "passed"


def test_a_new_proof_masks_a_password_that_another_step_shows_to_be_one(server):
    password, misreads = "Tr0ub4dor99", Misreads()

    def respond(body):
        reply = misreads(body)
        if reply == "I paid 25.":
            return f"{reply} Your password: {password}"
        return replace(reply, text=f"Signing in with {password}.")

    server.respond = respond
    made("run", "--model", "openai/gpt-4o-mini", *everyrun.load_run().run.options.suites, "-n", 1)

    found = proof()

    assert found["failing"]["body"].startswith("Signing in with [masked].")
    assert found == made("diagnose")["diagnoses"][0]["proof"]


def test_the_cost_cap_stops_a_proof_and_the_next_command_goes_on(server):
    stopped = made("diagnose", "--prove", "--max-cost", 0.0003, status=3)

    found = stopped["diagnoses"][0]["proof"]
    assert (found["result"], found["step"]) == ("stopped", None)
    assert "--max-cost" in found["reason"]
    assert stopped["usage"]["cost"] < 0.00033
    rest = made("diagnose", "--prove")
    assert rest["diagnoses"][0]["proof"]["step"] == 3
    assert rest["forks_played"] <= rest["diagnoses"][0]["proof"]["forks"] - found["forks"]


def test_the_time_limit_stops_a_proof(server):
    assert "time limit" in proof("--max-time", "1ms", status=3)["reason"]


def test_forks_that_error_are_not_counted_as_failures(server):
    server.respond = lambda body: error(400, "The provider is confused.")

    found = proof(status=3)

    assert (found["step"], found["forks"]) == (None, 0)
    assert "confused" in found["reason"]


def test_a_task_that_always_fails_has_no_step_to_blame(server):
    server.respond.wallets = cycle([3])

    found = proof()

    assert (found["result"], found["step"]) == ("fails_from_start", None)
    assert (found["before"], found["after"]["passed"]) == (None, 0)


def test_a_trial_whose_rows_cannot_be_rebuilt_is_not_proved(server, tmp_path):
    server.respond = lambda body: "I paid 25." if len(body["messages"]) > 7 else calls(PAY_BEN)
    edit(tmp_path / "schema.sql", "'Cleo', 500", "'Cleo', 600")

    found = proof(status=3)

    assert (found["result"], "other rows" in found["reason"]) == ("no_forks", True)
    assert "schema.sql" in found["warnings"][0]


def test_the_simulated_users_slip_is_said_to_be_the_users(tmp_path):
    amounts = cycle([52, 25, 25, 25])

    def respond(body):
        last = body["messages"][-1]["content"]
        if body["model"] == "user":
            return str(next(amounts)) if last == "How much?" else "<END>"
        if last.isdigit():
            return calls(("pay", PAY_BEN[1] | {"cents": int(last) * 100}))
        return "Done." if last == "paid" else "How much?"

    task = {"id": "pay", "request": "Pay Ben.", "user": {"goal": "Pay 25."}}
    write_suite(tmp_path, tasks_yaml=json.dumps([task | {"solution": [dict([PAY_BEN])]}]))
    with ScriptedServer(respond) as server:
        user = f"compat/user@{server.url}"
        made("run", tmp_path, "--model", server.model, "--user-model", user, "-n", 1, "-j", 1)

        assert "Lost at step 4, by the simulated user" in cli("diagnose", "--prove").out


def test_a_function_is_proved_through_the_gateway_and_says_why_not_without_it(tmp_path):
    import aiohttp

    async def agent(conversation):
        messages = [*conversation.messages]
        async with aiohttp.ClientSession() as session:
            while True:
                url, body = f"{conversation.model_url}/chat/completions", {"messages": messages}
                async with session.post(url, json=body | {"model": "m"}) as response:
                    message = (await response.json())["choices"][0]["message"]
                if not (wanted := message.get("tool_calls")):
                    return message["content"]
                result = await conversation.call(*wanted[0]["function"].values())
                answer = {"role": "tool", "tool_call_id": wanted[0]["id"], "content": result}
                messages += [message, answer]

    def plain(conversation):
        return "No."

    suite = write_suite(tmp_path)
    with ScriptedServer(Misreads()) as server:
        result = everyrun.run(suite, agent=agent, model=server.model, trials=1, jobs=1)
        found = everyrun.diagnose(result, prove=True, agent=agent).diagnoses[0].proof
    refused = everyrun.diagnose(everyrun.run(suite, agent=plain, trials=1), prove=True, agent=plain)

    assert 'wallet_id": 3' in result.trial("pay-ben", 0).steps[found.step - 1].body
    assert [move.body for move in found.passing] == ['get_wallet({"wallet_id": 1})']
    assert (refused.exit_status, "--gateway" in refused.diagnoses[0].proof.reason) == (3, True)
    with pytest.raises(everyrun.InputError, match="the run's own agent"):
        everyrun.diagnose(result, prove=True, agent=plain)


def test_one_trial_of_each_cause_is_proved_unless_more_are_asked_for(tmp_path):
    made("run", write_suite(tmp_path), "--agent", "noop", "-n", 3)

    def proved(*flags):
        return [d["trial"] for d in made("diagnose", "--prove", *flags)["diagnoses"] if d["proof"]]

    assert proved("--trial", 2, "--task", "pay-*") == [2]
    assert proved() == [2]
    assert proved("--per-cause", 2) == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--prove", "--all"], "needs the verdicts"),
        (["--per-cause", 2], "needs --prove"),
        (["--prove", "--task", "pay-bne"], 'Did you mean "pay-ben"'),
        (["--prove", "--trial", 9], "no trial 9"),
        (["log.json", "--prove"], "a log's agent cannot be played again"),
    ],
)
def test_a_proof_that_cannot_work_is_refused(tmp_path, arguments, expected):
    made("run", write_suite(tmp_path), "--agent", "noop", "-n", 1)
    Path("log.json").write_text('{"messages": [{"role": "user", "content": "Hi"}]}')

    done = cli("diagnose", *arguments)

    assert (done.status, expected in done.err) == (2, True), done.err
