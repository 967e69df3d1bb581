"""However a framework arranges its spans, they give the conversation that took place."""

import json

import pytest
from traces import samples
from traces.samples import (
    ARGUMENTS,
    ASK,
    CHAT,
    CONVERSATION,
    REPLY,
    RESULT,
    TURNS,
    calling,
    model_call,
    said,
    say,
    span,
    tool_run,
)


def trace(*observations, **own):
    """Each observation is its type, name, input and output, and perhaps other fields."""
    keys = ("type", "name", "input", "output")
    listed = [
        {"id": f"o{n}", "traceId": "t", "startTime": 1_700_000_000 + n}
        | dict(zip(keys, each[:4], strict=True))
        | dict(*each[4:])
        for n, each in enumerate(observations)
    ]
    return {"trace": {"id": "t", **own}, "observations": listed}


def under(parent, **more):
    return {"parentObservationId": parent, **more}


FIRST, SECOND = (("GENERATION", "chat", *turn) for turn in TURNS)
KEPT = {"metadata": json.dumps({"attributes": {"ai.toolCall.name": "refund"}})}
SERIALISED = {"lc": 1, "id": ["ToolMessage"], "kwargs": {"content": RESULT, "tool_call_id": "c1"}}


@pytest.mark.parametrize(
    "tool",
    [
        ("TOOL", "running tool: refund", ARGUMENTS, RESULT),
        ("TOOL", "Shop.refund", "order=7", RESULT),
        ("TOOL", "SimpleTool", {"args": [], "kwargs": ARGUMENTS}, RESULT),
        ("SPAN", "ai.toolCall", None, RESULT, KEPT),
        ("SPAN", "step", None, SERIALISED),
        ("SPAN", "refund", ARGUMENTS, RESULT),
    ],
)
def test_a_tool_span_answers_the_call_that_it_ran_whatever_its_name(trial_of, tool):
    assert said(trial_of(trace(FIRST, tool))) == CONVERSATION[:4]
    assert said(trial_of(trace(FIRST, tool, SECOND))) == CONVERSATION


@pytest.mark.parametrize(
    "output",
    [
        {
            "content": {
                "role": "model",
                "parts": [{"function_call": {"name": "refund", "args": ARGUMENTS}}],
            }
        },
        [{"toolCallId": "c1", "toolName": "refund", "input": json.dumps(ARGUMENTS)}],
        [say("assistant", json.dumps(calling()["tool_calls"]))],
        {"content": "", "tool_calls": calling()["tool_calls"]},
        [{"type": "tool_use", "id": "c1", "name": "refund", "input": ARGUMENTS}],
    ],
)
def test_a_call_is_not_read_as_speech(trial_of, output):
    for logged in (output, json.dumps(output)):
        trial = trial_of(trace(("GENERATION", "chat", CHAT[:2], logged)))
        assert (said(trial), trial.marks) == (CONVERSATION[:3], [])


def test_a_call_that_the_model_only_wrote_out_stays_speech(trial_of):
    written = json.dumps({"type": "function", "name": "refund", "arguments": ARGUMENTS})
    trial = trial_of(trace(("GENERATION", "chat", CHAT[:2], say("assistant", written))))
    assert (trial.steps[-1].text, trial.steps[-1].tool_calls) == (written, [])


def test_the_answer_and_tokens_of_a_loop_s_span_count_once(trial_of):
    loop = ("GENERATION", "loop", CHAT[:2], REPLY, {"usageDetails": {"input": 20, "output": 4}})
    empty = ("GENERATION", "step", None, None, under("o0"))
    trial = trial_of(trace(loop, empty, ("TOOL", "refund", ARGUMENTS, RESULT, under("o0")), empty))
    assert said(trial) == CONVERSATION
    assert (trial.usage["agent"].calls, trial.usage["agent"].tokens) == (2, 24)


def test_a_loop_s_span_that_repeats_its_whole_turn_adds_nothing(trial_of):
    loop = ("GENERATION", "agent run", None, CHAT)
    inner = [FIRST, ("TOOL", "refund", ARGUMENTS, RESULT), SECOND]
    assert said(trial_of(trace(loop, *((*each, under("o0")) for each in inner)))) == CONVERSATION


def test_a_client_s_bare_text_does_not_hide_the_framework_s_messages(trial_of):
    first = ("GENERATION", "client", f"user: {ASK}", "None", under("o0"))
    second = ("GENERATION", "client", f"user: {ASK}\ntool: {RESULT}", REPLY, under("o2"))
    assert said(trial_of(trace(FIRST, first, SECOND, second))) == CONVERSATION


def test_an_agent_that_is_handed_the_work_inside_a_call_s_span_does_not_replace_it(trial_of):
    tool = ("TOOL", "refund", ARGUMENTS, RESULT, under("o0"))
    summary = ("TOOL", "execute_tool (merged)", "N/A", None, under("o0"))
    other = ("GENERATION", "chat", [CHAT[1]], CHAT[4], under("o0"))
    trial = trial_of(trace(FIRST, tool, summary, other))
    assert (said(trial), trial.usage["agent"].calls) == (CONVERSATION, 2)


def test_a_result_that_has_its_tool_s_name_as_its_role_is_a_result(trial_of):
    talk = [
        CHAT[1],
        calling(),
        say("refund", "busy"),
        calling(id="c2"),
        say("refund", "ok"),
        CHAT[4],
    ]
    steps = trial_of(trace(*(("GENERATION", "m", talk[:n], talk[n]) for n in (1, 3, 5)))).steps
    assert [(s.call_id, s.text) for s in steps if s.role == "tool"] == [
        ("c1", "busy"),
        ("c2", "ok"),
    ]
    assert len(steps) == 6


def test_a_reply_that_comes_back_edited_and_parsed_is_one_step(trial_of):
    printed = [{"id": "1", "function": {"name": "python", "arguments": "refund(7)"}}]
    history = [
        CHAT[1],
        say("assistant", "<code>refund(7)</code>"),
        say("tool-call", f"Calling tools:\n{printed}"),
        say("tool-response", RESULT),
    ]
    first = ("GENERATION", "m", [CHAT[1]], say("assistant", "<code>refund(7)"))
    assert said(trial_of(trace(first, ("GENERATION", "m", history, CHAT[4]))))[1:] == [
        ("assistant", '<code>refund(7)\npython({"input": "refund(7)"})'),
        *CONVERSATION[3:],
    ]


def test_an_agent_span_with_no_model_spans_gives_its_words_in_order_and_its_tokens(trial_of):
    messages = [
        {"role": "assistant", "content": ["Looking."]},
        {"role": "assistant", "tool_calls": [{"tool_call": calling()["tool_calls"][0]}]},
        {"role": "assistant", "content": [REPLY]},
    ]
    agent = samples.flattened([{"message": each} for each in messages], "llm.output_messages")
    agent |= {"openinference.span.kind": "AGENT", "input.value": ASK}
    agent |= {"llm.token_count.prompt": 50, "llm.token_count.completion": 9}
    trial = trial_of([span("agent", agent, 0, 3), span("tool", tool_run(), 1, 2, "agent")])
    assert said(trial) == [("user", ASK), ("assistant", "Looking."), *CONVERSATION[2:]]
    assert trial.usage["agent"].tokens == 59


def test_the_ai_sdk_s_own_attributes_are_read(trial_of):
    call = [{"toolCallId": "c1", "toolName": "refund", "input": ARGUMENTS}]
    asking = {"ai.prompt.messages": json.dumps(CHAT[:2]), "ai.response.toolCalls": json.dumps(call)}
    tool = {"ai.toolCall.name": "refund", "ai.toolCall.id": "c1", "ai.toolCall.result": RESULT}
    spans = [
        span("outer", {"ai.prompt": json.dumps({"prompt": ASK}), "ai.response.text": REPLY}, 0, 9),
        span("first", {"gen_ai.request.model": "m"} | asking, 1, parent="outer"),
        span("tool", tool, 2, parent="outer"),
        span("second", {"gen_ai.request.model": "m"}, 3, parent="outer"),
    ]
    assert said(trial_of(spans)) == CONVERSATION


def test_a_provider_s_own_tool_and_cache_writes_are_read(trial_of):
    parts = [
        {
            "type": "server_tool_call",
            "id": "s",
            "name": "search",
            "server_tool_call": {"type": "search", "q": "x"},
        },
        {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": {"hits": 0}},
    ]
    call = model_call([CHAT[1]], {"role": "assistant", "parts": parts})
    trial = trial_of([span("m", call | {"gen_ai.usage.cache_write.input_tokens": 4})])
    assert said(trial)[1:] == [("assistant", 'search({"q": "x"})'), ("tool", '{"hits": 0}')]
    assert trial.usage["agent"].cache_write_tokens == 4


def test_only_the_output_of_the_whole_trace_is_its_answer(trial_of):
    def spans(root):
        return [
            span("root", root, 0, 9),
            span("m", model_call(*TURNS[0]), 1, parent="root"),
            span("step", {"output.value": "a step's log"}, 2, parent="root"),
            span("tool", tool_run(), 3, parent="step"),
        ]

    assert said(trial_of(spans({}))) == CONVERSATION[:4]
    assert said(trial_of(spans({"output.value": REPLY}))) == CONVERSATION


def test_a_trial_keeps_its_session_and_exact_start(trial_of):
    otel = [span("m", model_call(*TURNS[0]) | {"gen_ai.conversation.id": "s7"}, 0.25)]
    langfuse = trace((*FIRST, {"startTime": 1_700_000_000.25}), sessionId="s7")
    langsmith = samples.langsmith(
        extra={"metadata": {"session_id": "s7"}}, session_id="project", start_time=1_700_000_000.25
    )
    for source in (otel, langfuse, langsmith):
        metadata = trial_of(source).metadata
        assert (metadata["session"], metadata["start_time"]) == ("s7", 1_700_000_000.25)


@pytest.mark.parametrize(
    ("source", "lost"),
    [
        (trace(FIRST, SECOND, output="Sorry, that was blocked."), "final output, at /trace/output"),
        ({"messages": CHAT, "final_output": "Sorry."}, "final output, at /final_output"),
        ({"messages": CHAT, "log": json.dumps([calling("cancel", id="c9")])}, "a call of cancel"),
        (
            [span("m", model_call(*TURNS[0]) | {"x.tool_calls.0.name": "cancel"})],
            "a call of cancel",
        ),
        (
            [span("m", {"gen_ai.operation.name": "chat"}), span("t", tool_run(), 1)],
            "content capture",
        ),
    ],
)
def test_what_is_in_the_record_and_in_no_step_is_reported(read, source, lost):
    imported = read(source)
    (warning,), (mark,) = imported.run.warnings, imported.trials[0].marks
    assert lost in mark.message
    assert mark.message in warning


def test_a_wrapped_answer_a_tool_s_definition_and_a_quoted_call_are_not_reported(read):
    quoted = [*CHAT[:3], samples.answering(json.dumps(calling("cancel", id="c9"))), CHAT[4]]
    sources = [trace(FIRST, SECOND, output={"raw": REPLY, "turns": 2}), {"messages": quoted}]
    sources += [document for _, document in samples.SAME_CONVERSATION.values()]
    assert [read(source).run.warnings for source in sources] == [[]] * len(sources)
