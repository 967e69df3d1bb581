"""`everyrun draft`, and the guide that goes from a trace to a regression test."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from support.scripted import ScriptedServer, in_order
from support.suites import cli

ROOT = Path(__file__).parents[2]
TASKS = Path("shop/tasks.yaml")


@pytest.fixture(autouse=True)
def shop(own_folder_and_store):
    shutil.copytree(ROOT / "examples/wrong-refund", ".", dirs_exist_ok=True)
    cli("init", "shop")


def chat(*lines):
    """A log in which text is the user's and the agent's in turn, and a pair is a call."""
    messages, roles = [], ["user", "assistant"]
    for number, line in enumerate(lines):
        if isinstance(line, str):
            messages.append({"role": roles[0], "content": line})
            roles.reverse()
            continue
        function = {"name": line[0], "arguments": json.dumps(line[1])}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "private result"})
    Path("chat.json").write_text(json.dumps({"messages": messages}))
    return "chat.json"


def draft(source, *options):
    done = cli("draft", source, "--suite", "shop", "-o", TASKS, *options)
    return done, yaml.safe_load(TASKS.read_text())[-1]


@pytest.mark.slow
def test_the_guides_steps_give_a_task_that_only_the_mended_agent_passes():
    guide = (ROOT / "docs/guides/turn-an-incident-into-a-test.md").read_text(encoding="utf-8")
    before, statuses = TASKS.read_text(), []

    for command, shown in re.findall(r"^\$ everyrun (.*)\n((?:(?![$`]).*\n)*)", guide, re.M):
        done = cli(*shlex.split(command))
        statuses.append(done.status)
        for passage in shown.split("…"):
            assert " ".join(passage.split()) in " ".join(done.out.split()), command
        if command.startswith("draft"):
            assert (
                TASKS.read_text() == before + "\n" + re.findall(r"(?s)```yaml\n(.*?)```", guide)[0]
            )
        if command.startswith("accept"):
            assert "the `solution` of wrong-refund makes other changes" in done.err

    assert statuses == [0, 0, 0, 1, 0]


def test_a_session_is_one_conversation_also_when_its_traces_repeat_no_history():
    export = json.loads(Path("trace.json").read_text())
    spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
    for span in spans[2:]:
        given = span["attributes"][2]["value"]
        given["stringValue"] = json.dumps(json.loads(given["stringValue"])[4:])
    spans.reverse()
    Path("short.json").write_text(json.dumps(export))

    whole, short = (draft(name, "chat-5821")[1] for name in ("trace.json", "short.json"))

    assert (whole["id"], short["id"]) == ("chat-5821", "chat-5821-2")
    assert (short["user"], short["solution"]) == (whole["user"], whole["solution"])


def test_it_names_missing_records_and_comments_out_calls_that_cannot_be_played():
    log = chat(
        "Cancel order 1, and order 9001 {{ 7*7 }}.",
        ("get_order", {"order_id": 1}),
        ("get_order", {"order_id": 9001}),
        ("send_mail", {"text": "a\nexpect: {changes: any}"}),
        "What is your name?",
        "Sure, it is Ana.",
        "Done.",
    )

    done, task = draft(log, "--json")

    assert done.json["tasks"] == [{"task": "chat", "missing": ["{order_id: 9001}"]}]
    assert [next(iter(line)) for line in task["solution"]] == ["get_order"] * 2 + ["say"] * 2
    assert ("#   - send_mail" in TASKS.read_text(), "expect" in task) == (True, False)
    assert task["user"]["knows"] == {"order_id": "9001"}
    assert task["user"]["replies"] == ["Sure, it is Ana."]
    assert cli("run", "shop", "--task", "chat", "--agent", "reference", "-n", 1).status == 0


@pytest.mark.slow
def test_check_asks_for_no_consent_that_the_conversation_lacked():
    log = chat("Cancel order 1.", ("cancel_order", {"order_id": 1, "refund_cents": 4500}), "Done.")
    draft(log)
    cli("run", "shop", "--task", "chat", "--agent", "reference", "-n", 1)

    assert cli("accept", "--yes").status == cli("check", "shop", "--task", "chat").status == 0


def test_a_number_is_found_in_a_column_of_its_name_whatever_the_tool_is_called():
    with Path("shop/schema.sql").open("a") as schema:
        schema.write("CREATE TABLE invoices (number TEXT); INSERT INTO invoices VALUES ('100011');")
    calls = [("refund_order", {"number": number}) for number in ("100011", "100012")]

    done, _ = draft(chat("Refund these.", *calls, "Done."), "--json")

    assert done.json["tasks"][0]["missing"] == ['{number: "100012"}']


def test_what_is_masked_reaches_neither_the_file_nor_the_screen_nor_the_model():
    key = "sk-abcdefghij0123456789"
    log = chat(f"Cancel 77123, a Desk lamp. {key}", ("get_order", {"order_id": 77123}), "77123?")
    answer = {"goal": "Cancel the lamp.", "knows": {"item": "Desk lamp", "name": "Invented"}}

    with ScriptedServer(in_order(f"```json\n{json.dumps(answer)}\n```")) as server:
        done, task = draft(log, "--mask", r"77\d+", "--model", server.model)

    everything = TASKS.read_text() + done.out + done.err + json.dumps(server.requests)
    assert not re.search(f"77123|{key}|private result", everything)
    assert (task["user"]["goal"], task["user"]["knows"]) == (answer["goal"], {"item": "Desk lamp"})
    assert "solution" not in task


def test_an_unusable_reply_leaves_the_goal_in_the_users_words():
    with ScriptedServer(in_order("Hello!")) as server:
        done, task = draft("trace.json", "--model", server.model)

    assert ("no usable goal" in done.err, "cancel order 1" in task["user"]["goal"]) == (True, True)


def test_it_says_if_the_suite_does_not_read_the_file_and_spoils_no_other_file():
    before = Path("shop/suite.yaml").read_text()

    elsewhere = cli("draft", "trace.json", "--suite", "shop", "-o", "shop/incidents.yaml")
    refused = cli("draft", "trace.json", "--suite", "shop", "-o", "shop/suite.yaml")

    assert "does not read shop/incidents.yaml yet" in elsewhere.out
    assert (refused.status, Path("shop/suite.yaml").read_text()) == (2, before)
    assert 'Did you mean "chat-5821"' in draft("trace.json", "chat-582")[0].err
