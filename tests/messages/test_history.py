import json
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import pytest

from everyrun.messages import chat_messages, read_history, strip_reasoning
from everyrun.messages.content import link_calls
from everyrun.messages.reader import read_messages
from everyrun.records import InputError, Step, ToolCall

ROWS = [{"name": "Ben", "text": "a column, not a block"}]
ARGUMENTS = '{"name": "Ben"}'
DIALECTS = {
    "responses": [
        {"role": "user", "content": "Hi."},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "a", "name": "find", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "a", "output": ROWS},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Found."}]},
    ],
    "langchain": [
        {"type": "human", "content": "Hi."},
        {"type": "ai", "tool_calls": [{"id": "a", "name": "find", "args": {"name": "Ben"}}]},
        {"type": "tool", "tool_call_id": "a", "content": ROWS},
        {"type": "ai", "content": "Found."},
    ],
    "pydantic-ai": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi."}]},
        {
            "kind": "response",
            "parts": [
                {"part_kind": "tool-call", "tool_call_id": "a", "tool_name": "find"}
                | {"args": ARGUMENTS}
            ],
        },
        {
            "kind": "request",
            "parts": [{"part_kind": "tool-return", "tool_call_id": "a", "content": ROWS}],
        },
        {"kind": "response", "parts": [{"part_kind": "text", "content": "Found."}]},
    ],
    "anthropic": [
        {"role": "user", "content": "Hi."},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "find", "input": {"name": "Ben"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": ROWS}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Found."}]},
    ],
}


def read_objects(messages):
    return read_history(SimpleNamespace(**message) for message in messages)


def read_log(messages):
    link_calls(steps := read_messages(messages, ""))
    return steps


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("read", [read_history, read_objects, read_log])
def test_every_dialect_gives_the_same_steps(dialect, read):
    steps = read(DIALECTS[dialect])
    assert [(step.role, step.name, step.body) for step in steps] == [
        ("user", None, "Hi."),
        ("assistant", None, 'find({"name": "Ben"})'),
        ("tool", "find", json.dumps(ROWS)),
        ("assistant", None, "Found."),
    ]


def test_what_an_agent_did_not_say_is_text_only_in_a_log():
    blocks = [{"type": "text", "text": "Done."}, {"type": "citation", "title": "Refunded"}]
    message = {"role": "assistant", "content": blocks}
    assert read_history([message])[0].text == "Done."
    assert read_log([message])[0].text == f"Done.\n{json.dumps(blocks[1])}"


def test_arguments_that_were_encoded_twice_are_decoded_only_in_a_log():
    written = json.dumps(ARGUMENTS)
    message = {"role": "assistant", "tool_calls": [{"name": "find", "arguments": written}]}
    assert read_history([message])[0].tool_calls[0].malformed == written
    assert read_log([message])[0].tool_calls[0].arguments == {"name": "Ben"}


def test_text_beside_a_tools_result_starts_no_new_turn():
    blocks = [{"type": "tool_result", "tool_use_id": "a"}, {"type": "text", "text": "Go on."}]
    assert [step.role for step in read_history([{"role": "user", "content": blocks}])] == ["tool"]


def test_a_result_may_hold_values_that_json_lacks():
    (step,) = read_history([{"role": "tool", "content": {date(2026, 1, 2): Decimal("1.50")}}])
    assert step.text == '{"2026-01-02": "1.50"}'


def test_steps_survive_the_trip_through_chat_messages():
    steps = [
        Step("system", "Be careful."),
        Step("user", "Pay."),
        Step("assistant", tool_calls=[ToolCall("pay", {"to": "Zoë"}, "a")]),
        Step("tool", "done", name="pay", call_id="a"),
        Step("assistant", "Paid."),
    ]
    assert read_history(chat_messages(steps)) == steps


def test_parts_objects_and_object_arguments_are_read():
    parts = [{"type": "text", "text": "One."}, {"type": "image_url"}, "Two."]
    call = SimpleNamespace(id="a", function=SimpleNamespace(name="pay", arguments={"cents": 1}))
    messages = [
        {"role": "developer", "content": parts},
        SimpleNamespace(role="assistant", content=None, tool_calls=[call]),
        {"role": "tool", "tool_call_id": "a", "content": {"ok": True}},
    ]
    bodies = [step.body for step in read_history(messages)]
    assert bodies == ["One.\nTwo.", 'pay({"cents": 1})', '{"ok": true}']


@pytest.mark.parametrize("id", ["same", None])
def test_missing_and_repeated_ids_become_unique_and_stay_paired(id):
    turn = [
        {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": n}} for n in "ab"]},
        *[{"role": "tool", "tool_call_id": id, "content": ""}] * 2,
    ]
    steps = read_history(turn * 2)
    made = [(call.id, call.name) for step in steps for call in step.tool_calls]
    assert len(dict(made)) == 4
    assert [(step.call_id, step.name) for step in steps if step.role == "tool"] == made


def test_a_message_of_another_shape_is_refused():
    with pytest.raises(InputError, match="message 2 has the role None"):
        read_history([{"role": "user"}, "hello"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<think>a\nb</think>\nYes.", "Yes."),
        ("<think>a</think>Yes<THINKING>b</THINKING>.", "Yes."),
        ("only closed</think> Yes.", "Yes."),
        ("<think>never closed", ""),
        ("Yes.\n<think>never closed", "Yes."),
        ("Use the <think> tag.", "Use the <think> tag."),
        (" 1 < 2 ", " 1 < 2 "),
    ],
)
def test_reasoning_is_stripped(text, said):
    assert strip_reasoning(text) == said
