"""Logs that hold the expected calls are compared with them."""

import json

import pytest
from support.scripted import ScriptedServer, in_order
from support.suites import cli

from everyrun.diagnosis import diagnose

BOOK = ("book", {"room": "north", "nights": 2, "guests": ["Ada", "Ben"]})
CANCEL = ("cancel", {"room": "south"})
LOOK = ("get_room", {"room": "north"})


def book(**changes):
    return "book", BOOK[1] | changes


def messages(calls):
    """The first call is step 2, and the reply follows the last one's result."""
    found = [{"role": "user", "content": "Move us to the north room."}]
    for n, (name, arguments, *result) in enumerate(calls):
        made = {"id": f"c{n}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        found.append({"role": "assistant", "tool_calls": [made]})
        found.append({"role": "tool", "tool_call_id": f"c{n}", "content": "".join(result) or "ok"})
    return [*found, {"role": "assistant", "content": "All set."}]


def log(tmp_path, calls, expected=(LOOK, BOOK, CANCEL), outputs=None):
    info = {
        "task": {"actions": [{"name": name, "kwargs": kwargs} for name, kwargs in expected]},
        "reward_info": {"info": {"outputs": outputs}},
    }
    path = tmp_path / "results.json"
    path.write_text(
        json.dumps([{"task_id": 0, "reward": 0, "info": info, "traj": messages(calls)}])
    )
    return path


@pytest.mark.parametrize(
    ("calls", "step", "cause"),
    [
        ([CANCEL, book(nights=3)], 4, "book with other arguments than expected"),
        ([BOOK, CANCEL, CANCEL], 6, "cancel was not expected"),
        ([(*book(nights=9), "Error: full"), book(nights=3)], 4, "book with other arguments"),
        ([book(nights=3), BOOK, ("cancel", {"room": "east"})], 6, "cancel with other arguments"),
        ([book(nights=2.0, guests=["Ben", "Ada"], note="hi")], 4, "cancel was left out"),
        ([CANCEL, (*book(nights=9), "Error: full")], 4, "book was refused"),
        ([(*BOOK, "Error: full")], 4, "cancel was left out"),
    ],
)
def test_the_top_suspect_is_the_first_write_that_stays_wrong(tmp_path, calls, step, cause):
    top = diagnose(log(tmp_path, calls)).diagnoses[0].suspects[0]
    assert (top.step, top.signal) == (step, "expected")
    assert top.cause.startswith(cause)


def test_no_expected_calls_means_no_write(tmp_path):
    [diagnosis] = diagnose(log(tmp_path, [LOOK, CANCEL], expected=[])).diagnoses
    assert (diagnosis.answer.step, diagnosis.expected_calls) == (4, [])
    assert diagnosis.root_cause.endswith("the log expects no write")


def test_an_expected_output_that_was_not_said_is_named(tmp_path):
    path = log(tmp_path, [BOOK, CANCEL], outputs={"240": False, "north": True})
    assert 'expected to say "240"' in diagnose(path).diagnoses[0].root_cause


def test_the_answers_are_shown_to_the_user_and_the_judge_and_all_hides_them(tmp_path):
    path = log(tmp_path, [book(nights=3)], outputs={"$240": False})
    cli("import", path)
    shown = cli("diagnose", "latest").out
    assert "nights: expected 2, got 3" in shown
    assert 'cancel({"room": "south"})' in shown
    with ScriptedServer(in_order("?", "?")) as server:
        diagnose(path, model=server.model, mask=["Ada"])
        blind = cli("diagnose", path, "--model", server.model, "--all", "--json").out
    told, hidden = (request["messages"][-1]["content"] for request in server.requests)
    assert all(answer in told and answer not in hidden + blind for answer in ("south", "$240"))
    assert "Ada" not in told


@pytest.mark.parametrize(
    ("basis", "cause"), [("DB", "cancel was not expected"), ("ENV_ASSERTION", "book was left out")]
)
def test_tau2_blames_another_write_only_where_it_compares_the_database(tmp_path, basis, cause):
    reward = {
        "reward": 0,
        "reward_basis": [basis],
        "db_check": {"db_match": False},
        "action_checks": [{"action": {"name": "book", "arguments": BOOK[1]}}],
    }
    run = {"task_id": "1", "termination_reason": "user_stop", "reward_info": reward}
    (path := tmp_path / "run.json").write_text(json.dumps(run | {"messages": messages([CANCEL])}))
    assert diagnose(path).diagnoses[0].suspects[0].cause == cause
