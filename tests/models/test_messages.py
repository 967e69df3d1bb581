from types import SimpleNamespace

import pytest

from everyrun.models import chat_messages, steps_from_chat, strip_reasoning
from everyrun.records import InputError, Step, ToolCall


def test_steps_survive_the_trip_through_chat_messages():
    steps = [
        Step("system", "Be careful."),
        Step("user", "Pay."),
        Step("assistant", tool_calls=[ToolCall("pay", {"to": "Zoë"}, "a")]),
        Step("tool", "done", name="pay", call_id="a"),
        Step("assistant", "Paid."),
    ]
    assert steps_from_chat(chat_messages(steps)) == steps


def test_parts_objects_and_object_arguments_are_read():
    parts = [{"type": "text", "text": "One."}, {"type": "image_url"}, "Two."]
    call = SimpleNamespace(id="a", function=SimpleNamespace(name="pay", arguments={"cents": 1}))
    messages = [
        {"role": "developer", "content": parts},
        SimpleNamespace(role="assistant", content=None, tool_calls=[call]),
        {"role": "tool", "tool_call_id": "a", "content": {"ok": True}},
    ]
    bodies = [step.body for step in steps_from_chat(messages)]
    assert bodies == ["One.\nTwo.", 'pay({"cents": 1})', '{"ok":true}']


@pytest.mark.parametrize("id", ["same", None])
def test_missing_and_repeated_ids_become_unique_and_stay_paired(id):
    turn = [
        {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": n}} for n in "ab"]},
        *[{"role": "tool", "tool_call_id": id, "content": ""}] * 2,
    ]
    steps = steps_from_chat(turn * 2)
    made = [(call.id, call.name) for step in steps for call in step.tool_calls]
    assert len(dict(made)) == 4
    assert [(step.call_id, step.name) for step in steps if step.role == "tool"] == made


def test_a_message_of_another_shape_is_refused():
    with pytest.raises(InputError, match="message 2 has the role None"):
        steps_from_chat([{"role": "user"}, "hello"])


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
