"""What is sent and read in each protocol. The official SDKs' types judge our requests."""

import json
import re
from collections.abc import Iterator
from functools import cache

import pytest
from pydantic import TypeAdapter
from support.scripted import Raw, Say, calls, error

from everyrun.records import InputError, Step, ToolCall, ToolSpec

ASK = [Step("system", "Be careful."), Step("user", "Pay 40.")]
TOOLS = [ToolSpec("pay", "Pay.", {"type": "object", "properties": {"cents": {"type": "integer"}}})]
PROTOCOLS = {
    "chat": ("openai/gpt-5.4", ""),
    "responses": ("openai/gpt-5.4", "/responses"),
    "anthropic": ("anthropic/claude-opus-4-8", ""),
}
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@cache
def sdk_type(protocol):
    if protocol == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as Type
    elif protocol == "chat":
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsNonStreaming as Type,
        )
    else:
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsNonStreaming as Type,
        )
    return TypeAdapter(Type)


def unrolled(value):
    """Pydantic validates an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: unrolled(item) for key, item in value.items()}
    return [unrolled(item) for item in value] if isinstance(value, list | Iterator) else value


def assert_valid(protocol, request):
    """Validation drops unknown keys, so equality also shows that there are none."""
    assert unrolled(sdk_type(protocol).validate_python(request)) == request


def chat(message, finish="stop", **rest):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
    return Raw({"choices": [choice], **rest})


def call(id="a", arguments="{}", name="pay", **rest):
    return {
        "id": id,
        "type": "function",
        "function": {"name": name, "arguments": arguments},
        **rest,
    }


async def play(model, rounds=2):
    """Ask, answer every call, and ask again."""
    steps = list(ASK)
    for _ in range(rounds):
        step = (await model.complete(steps, TOOLS)).step
        steps.append(step)
        steps += [Step("tool", f"re {c.id}", name=c.name, call_id=c.id) for c in step.tool_calls]
    return steps


@each_protocol
async def test_a_tool_conversation_is_valid_by_the_sdk(serve, protocol):
    name, path = PROTOCOLS[protocol]
    replies = calls(("pay", {"cents": 1}), ("pay", {"cents": 2}), text="Paying."), "Paid."
    model, server = serve(name, *replies, path=path, reasoning_effort="low", max_tokens=900)
    steps = await play(model)
    assert steps[2].body == 'Paying.\npay({"cents": 1})\npay({"cents": 2})'
    assert steps[-1].text == "Paid."
    for request in server.requests:
        assert_valid(protocol, request)
        assert "temperature" not in request
        assert "stop" not in request
        assert model.describe()["parameters"].items() <= request.items()


@each_protocol
async def test_foreign_history_is_valid_by_the_sdk(serve, protocol):
    name, path = PROTOCOLS[protocol]
    model, server = serve(name, "ok", path=path)
    history = [
        Step("system", "One."),
        Step("system", "Two."),
        Step("user", ""),
        Step("assistant", "", raw={"source": "another model", "items": [{"alien": 1}], "ids": []}),
        Step("user", "Go."),
        Step("assistant", tool_calls=[ToolCall("pay", id="odd.id:0", malformed="{oops")]),
        Step("tool", "", call_id="odd.id:0", failed=True),
        Step("tool", "stray", call_id="nobody", name="pay"),
    ]
    await model.complete(history, TOOLS)
    assert_valid(protocol, server.requests[0])
    sent = str(server.requests[0])
    assert sent.count("past00001") == 2
    assert all(word in sent for word in ("One.", "Two.", "stray"))
    assert not any(word in sent for word in ("alien", "oops", "odd.id", "nobody"))


@each_protocol
@pytest.mark.parametrize("finish", ["stop", "length", "blocked"])
async def test_finishes(serve, protocol, finish):
    name, path = PROTOCOLS[protocol]
    model, _ = serve(name, Say("Half", finish=finish), path=path)
    completion = await model.complete(ASK)
    assert (completion.finish, completion.step.text) == (finish, "Half")


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("openai/o3", "max_completion_tokens"),
        ("azure/mine", "max_completion_tokens"),
        ("groq/m", "max_completion_tokens"),
        ("ollama/m", "max_tokens"),
        ("compat/m", "max_tokens"),
    ],
)
async def test_each_server_gets_the_token_limit_that_it_reads(serve, name, limit):
    model, server = serve(name, "ok", max_tokens=50, temperature=0.0)
    await model.complete(ASK, TOOLS)
    request = server.requests[0]
    assert {key: value for key, value in request.items() if "token" in key} == {limit: 50}
    assert request["temperature"] == 0
    assert "tool_choice" not in request


async def test_tools_with_reasoning_move_to_responses_with_the_effort(serve):
    def respond(body):
        if "messages" in body:
            return error(400, "Function tools with reasoning_effort need /v1/responses instead.")
        return "ok"

    model, server = serve("openai/gpt-5.4", respond, reasoning_effort="high")
    await play(model)
    assert server.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert server.requests[-1]["reasoning"] == {"effort": "high"}
    assert model.describe()["protocol"] == "responses"


THOUGHT = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": "Hm."}],
    "encrypted_content": "sealed",
}
REMARK = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "Paying.", "annotations": []}],
}
FUNCTION = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "pay", "arguments": "{}"}


@pytest.mark.parametrize(
    ("output", "replayed"),
    [
        ([THOUGHT, REMARK, FUNCTION], [THOUGHT, REMARK, FUNCTION]),
        ([REMARK, THOUGHT], [REMARK]),
        ([THOUGHT], []),
        (
            [THOUGHT | {"encrypted_content": None}, FUNCTION],
            [{key: value for key, value in FUNCTION.items() if key != "id"}],
        ),
    ],
)
async def test_responses_replays_reasoning_only_where_it_is_accepted(serve, output, replayed):
    model, server = serve("openai/gpt-5.4", Raw({"output": output}), "ok", path="/responses")
    steps = await play(model)
    request = server.requests[1]
    assert steps[2].reasoning == "Hm."
    assert [item for item in request["input"][2:] if "output" not in item] == replayed
    assert request["store"] is False
    assert request["tools"][0]["strict"] is False
    assert "truncation" not in request


async def test_anthropic_gets_thinking_back_exactly_and_results_together(serve, key):
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "sig"},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "tool_use", "id": "toolu_1", "name": "pay", "input": {"cents": 1}},
        {"type": "tool_use", "id": "toolu_2", "name": "pay", "input": {}},
    ]
    model, server = serve(
        "anthropic/claude-opus-4-8", Raw({"content": content, "stop_reason": "tool_use"}), "ok"
    )
    step = (await model.complete(ASK, TOOLS)).step
    first, second = (each.id for each in step.tool_calls)
    later = [
        Step("tool", "done", call_id=first),
        Step("user", "Hurry."),
        Step("tool", "no", call_id=second, failed=True),
    ]
    await model.complete([*ASK, step, *later], TOOLS)
    request = server.requests[1]
    _, assistant, user = request["messages"]
    assert step.reasoning == "Hm."
    assert assistant["content"] == content
    assert [(block.get("tool_use_id"), block.get("is_error")) for block in user["content"]] == [
        ("toolu_1", False),
        ("toolu_2", True),
        (None, None),
    ]
    assert request["max_tokens"] > 0
    assert request["cache_control"] == request["system"][0]["cache_control"]
    assert server.headers[0]["x-api-key"] == key


@pytest.mark.parametrize(
    ("name", "effort", "thinking"),
    [
        ("claude-opus-4-7", "high", {"type": "adaptive"}),
        ("claude-fable-5", "max", {"type": "adaptive"}),
        ("claude-haiku-4-5-20251001", "low", {"type": "enabled", "budget_tokens": 1024}),
        ("claude-sonnet-4-6", "none", {"type": "disabled"}),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}),
    ],
)
async def test_anthropic_is_asked_to_think_in_its_models_own_way(serve, name, effort, thinking):
    model, server = serve(f"anthropic/{name}", "ok", reasoning_effort=effort)
    await model.complete(ASK)
    assert server.requests[0]["thinking"] == thinking
    assert_valid("anthropic", server.requests[0])


async def test_an_effort_that_an_older_claude_lacks_is_refused(serve):
    with pytest.raises(InputError, match='no effort "max"'):
        serve("anthropic/claude-haiku-4-5", "ok", reasoning_effort="max")


async def test_a_paused_turn_is_continued_into_one_step(serve):
    first = [{"type": "text", "text": "One,"}]
    usage = {"input_tokens": 5, "output_tokens": 1}
    paused = Raw({"content": first, "stop_reason": "pause_turn", "usage": usage})
    model, server = serve("anthropic/m", paused, " two.")
    completion = await model.complete(ASK)
    assert (completion.step.text, completion.finish) == ("One, two.", "stop")
    assert (completion.usage.calls, completion.usage.input_tokens) == (2, 105)
    assert server.requests[1]["messages"][-1] == {"role": "assistant", "content": first}


async def test_anthropics_full_window_is_a_context_finish(serve):
    full = Raw({"content": [], "stop_reason": "model_context_window_exceeded"})
    model, _ = serve("anthropic/m", full)
    assert (await model.complete(ASK)).finish == "context"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gemini/m", {"tool_calls": [call(extra_content={"google": {"thought_signature": "s"}})]}),
        ("openrouter/m", {"tool_calls": [call()], "reasoning_details": [{"data": "sealed"}]}),
        ("deepseek/m", {"tool_calls": [call()], "reasoning_content": "Hm."}),
        ("compat/m", {"tool_calls": [call(arguments='{ "cents":1 }')], "reasoning": "Hm."}),
    ],
)
async def test_a_chat_message_goes_back_unchanged(serve, name, message):
    model, server = serve(name, chat(message), "ok")
    await play(model)
    assert server.requests[1]["messages"][2] == {"role": "assistant", **message}


async def test_gemini_gets_the_placeholder_signature_on_foreign_calls(serve):
    model, server = serve("gemini/m", "ok")
    foreign = Step("assistant", tool_calls=[ToolCall("pay", id="x")])
    await model.complete([*ASK, foreign, Step("tool", "done", call_id="x")], TOOLS)
    sent = server.requests[0]["messages"][2]["tool_calls"][0]
    assert sent["extra_content"]["google"]["thought_signature"].startswith("skip_thought")


async def test_deepseek_gets_reasoning_content_even_when_empty(serve, models):
    model, server = serve("deepseek/m", calls(("pay", {})), "ok", temperature=0.0)
    await play(model)
    assert server.requests[1]["messages"][2]["reasoning_content"] == ""
    assert "ignores the temperature" in models.warnings[0]


async def test_openrouter_is_pinned_and_extra_body_has_the_last_word(serve):
    extra = {"provider": {"allow_fallbacks": None, "order": ["a"]}, "seed": 7}
    model, server = serve("openrouter/anthropic/m", "ok", reasoning_effort="low", extra_body=extra)
    await model.complete(ASK)
    request = server.requests[0]
    assert request["provider"] == {"require_parameters": True, "order": ["a"]}
    assert (request["transforms"], request["seed"]) == ([], 7)
    assert request["reasoning"] == {"effort": "low"}
    assert request["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
async def test_reasoning_is_read_under_either_name_and_out_of_the_text(serve, name):
    model, _ = serve("compat/m", chat({name: "A", "content": "<think>B</think> Yes."}))
    step = (await model.complete(ASK)).step
    assert (step.text, step.reasoning) == ("Yes.", "A\nB")


async def test_repeated_ids_are_ours_inside_and_theirs_on_the_wire(serve):
    model, server = serve("compat/m", chat({"tool_calls": [call("functions.pay:0")]}))
    steps = await play(model, 3)
    assert len({each.id for step in steps for each in step.tool_calls}) == 3
    results = [m for m in server.requests[2]["messages"] if m["role"] == "tool"]
    assert [m["tool_call_id"] for m in results] == ["functions.pay:0"] * 2


async def test_empty_ids_are_replaced_by_nine_letters_and_digits(serve):
    model, server = serve("compat/m", chat({"tool_calls": [call(""), call(None)]}), "ok")
    await play(model)
    *_, assistant, first, second = server.requests[1]["messages"]
    ids = [each["id"] for each in assistant["tool_calls"]]
    assert ids == [first["tool_call_id"], second["tool_call_id"]]
    assert len({id for id in ids if len(id) == 9 and id.isalnum()}) == 2


@pytest.mark.parametrize(
    ("written", "arguments", "malformed", "replayed"),
    [
        ({"cents": 1}, {"cents": 1}, None, '{"cents":1}'),
        ("", {}, None, "{}"),
        (None, {}, None, "{}"),
        ('{"cents": ', {}, '{"cents": ', "{}"),
        ("[1]", {}, "[1]", "{}"),
    ],
)
async def test_any_arguments_go_back_as_json(serve, written, arguments, malformed, replayed):
    model, server = serve("compat/m", chat({"tool_calls": [call(arguments=written)]}), "ok")
    (read,) = (await play(model))[2].tool_calls
    assert (read.arguments, read.malformed) == (arguments, malformed)
    assert server.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == replayed


@pytest.mark.parametrize(
    ("refusal", "body"),
    [
        (
            error(400, code="tool_use_failed", failed_generation="<function=pay>{oops"),
            "pay(<function=pay>{oops)",
        ),
        (
            error(
                400, code="tool_use_failed", failed_generation='{"name":"pay","arguments":{"x":1}}'
            ),
            'pay({"x":1})',
        ),
        (
            Raw({"error": "error parsing tool call: raw='{oops', err=bad"}, 500),
            "unknown({oops)",
        ),
        (
            chat({}, "function_call_filter: MALFORMED_FUNCTION_CALL"),
            "unknown(function_call_filter: malformed_function_call)",
        ),
    ],
)
async def test_a_call_that_the_provider_rejects_is_the_agents_mistake(serve, refusal, body):
    model, server = serve("groq/m", refusal, "Sorry.")
    steps = await play(model)
    assert steps[2].body == body
    assert steps[2].tool_calls[0].malformed
    assert len(server.requests) == 2
    assert server.requests[1].pop("disable_tool_validation") is True
    assert_valid("chat", server.requests[1])


@each_protocol
async def test_names_are_accepted_on_the_wire_and_real_inside(serve, protocol):
    real = ["orders.cancel", "orders_cancel", "orders/cancel", "2fa", "é", "x" * 70, "x" * 71]
    invented = ["multi_tool_use.parallel", "orders cancel", "y" * 99, ""]

    def respond(body):
        offered = [tool.get("function", tool)["name"] for tool in body["tools"]]
        return calls(*((name, {}) for name in offered + invented))

    name, path = PROTOCOLS[protocol]
    model, server = serve(name, respond, path=path)
    tools = [ToolSpec(name, "", {}) for name in real]
    foreign = Step("assistant", tool_calls=[ToolCall("orders.cancel", id="a")])
    steps = [*ASK, foreign, Step("tool", "done", call_id="a")]
    step = (await model.complete(steps, tools)).step
    results = [Step("tool", "done", call_id=each.id) for each in step.tool_calls]
    await model.complete([*steps, step, *results], tools)

    assert [each.name for each in step.tool_calls] == real + invented
    sent = re.findall(r'"name": "([^"]*)"', json.dumps(server.requests[1]))
    assert all(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name) for name in sent)
    assert len(set(sent)) == len(real + invented)
    assert "orders_cancel" in sent


@pytest.mark.parametrize("said", [[], [{"type": "text", "text": "Hi."}]])
async def test_anthropic_is_sent_no_message_that_ends_in_thinking(serve, said):
    content = [*said, {"type": "thinking", "thinking": "Hm.", "signature": "sig"}]
    model, server = serve("anthropic/m", Raw({"content": content, "stop_reason": "end_turn"}))
    step = (await model.complete(ASK)).step
    await model.complete([*ASK, step, Step("user", "Well?")])
    assert step.reasoning == "Hm."
    assert server.requests[1]["messages"][1]["content"] == [
        *content,
        {"type": "text", "text": "(empty)"},
    ]


@pytest.mark.parametrize("name", ["anthropic/m", "openrouter/anthropic/claude-opus-4.6"])
async def test_claude_is_never_asked_to_go_on_from_a_relayed_message(serve, name):
    model, server = serve(name, "ok")
    steps = [Step("user", "Go."), Step("assistant", "Relayed.", name="pay")]
    await model.complete([*steps, (await model.complete(steps)).step, Step("user", "Thanks.")])
    first, second = (request["messages"] for request in server.requests)
    assert [message["role"] for message in first] == ["user", "assistant", "user"]
    assert second[:3] == first


async def test_responses_sends_broken_arguments_back_as_json(serve):
    model, server = serve("compat/m", calls(("pay", "{oops")), path="/responses")
    await play(model)
    assert server.requests[1]["input"][2]["arguments"] == "{}"


async def test_reasoning_that_takes_the_whole_budget_is_a_length_finish(serve, models):
    model, _ = serve("compat/m", chat({"content": None, "reasoning": "Hm"}, "length", usage=None))
    completion = await model.complete(ASK)
    assert (completion.finish, completion.step.text) == ("length", "")
    assert (completion.usage.calls, completion.usage.tokens) == (1, None)
    assert "--max-tokens" in models.warnings[0]


@pytest.mark.parametrize(("sizes", "warnings"), [((10, 20, 30), 0), ((4096, 4096, 3900), 1)])
async def test_ollama_warns_once_when_the_prompt_stops_growing(serve, models, sizes, warnings):
    model, _ = serve("ollama/m", *(Say("ok", input_tokens=size) for size in sizes))
    await play(model, 3)
    assert ["OLLAMA_CONTEXT_LENGTH" in text for text in models.warnings] == [True] * warnings


async def test_versions_and_fingerprints_are_kept_and_secrets_are_not(serve):
    replies = [chat({"content": "ok"}, model="m-1", system_fingerprint=each) for each in "ba"]
    model, _ = serve("compat/m", *replies, extra_body={"api_key": "hush", "seed": 1})
    await play(model)
    described = model.describe()
    assert (described["versions"], described["system_fingerprints"]) == (["m-1"], ["a", "b"])
    assert described["parameters"] == {"seed": 1, "api_key": "[redacted]"}


async def test_broken_characters_and_long_prompts_travel(serve):
    model, server = serve("compat/m", "half \ud83d")
    completion = await model.complete([Step("user", "\udc00" + "x" * 2**20)])
    assert completion.step.text == "half ?"
    assert len(server.requests) == 1
