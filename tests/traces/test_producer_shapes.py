"""Shapes that the producers' own types allow, beyond their usual ones."""

import pytest
from traces import samples
from traces.samples import ASK, CONVERSATION, REPLY, claude_line, lines, said, say

from everyrun.traces import read_traces

GEMINI = {"contents": [{"role": "user", "parts": [{"text": ASK}]}]}
BEDROCK = {"messages": [say("user", [{"guardContent": {"text": {"text": ASK}}}])]}


def gemini(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **candidate}]}


def codex_event(**payload):
    return {"timestamp": "2025-01-01T00:00:00Z", "type": "event_msg", "payload": payload}


@pytest.mark.parametrize(
    "response",
    [
        {"promptFeedback": {"blockReason": "SAFETY"}},
        {"candidates": [{"finishReason": "SAFETY"}]},
        {"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]},
        {"error": {"code": 429, "message": "quota"}},
    ],
)
def test_a_response_with_no_message_is_not_the_agent_s_words(trial_of, response):
    trial = trial_of({"request": GEMINI, "response": response})
    assert (said(trial), trial.error) == ([("user", ASK)], "quota" if "error" in response else None)


def test_gemini_s_chunks_are_one_reply_and_its_search_is_input(trial_of):
    counts = {"promptTokenCount": 9, "toolUsePromptTokenCount": 90, "candidatesTokenCount": 2}
    last = gemini({"text": "b"}, finishReason="STOP")
    last["usageMetadata"] = counts | {"totalTokenCount": 101}
    search = {"toolCall": {"id": "1", "toolType": "SEARCH", "args": {}}}
    trial = trial_of([gemini(search), gemini({"text": "a"}), last])
    usage = trial.usage["agent"]
    assert said(trial) == [("assistant", "ab\nSEARCH({})")]
    assert (usage.input_tokens, usage.output_tokens) == (99, 2)


def test_bedrock_s_stream_and_citations_are_words_and_calls(trial_of):
    def block(name, index, **fields):
        return {f"contentBlock{name}": {"contentBlockIndex": index, name.lower(): fields}}

    events = [
        *(block("Delta", 0, text=piece) for piece in "ab"),
        block("Start", 1, toolUse={"toolUseId": "t", "name": "look"}),
        *(block("Delta", 1, toolUse={"input": piece}) for piece in ('{"n":', "1}")),
        {"metadata": {"usage": {"inputTokens": 5, "outputTokens": 2}}},
    ]
    trial = trial_of({"request": BEDROCK, "response": events})
    assert said(trial) == [("user", ASK), ("assistant", 'ab\nlook({"n": 1})')]
    assert trial.usage["agent"].tokens == 7
    cited = say("assistant", [{"citationsContent": {"content": [{"text": REPLY}]}}])
    batch = {"modelInput": BEDROCK, "modelOutput": {"output": {"message": cited}}}
    assert said(trial_of(batch)) == [("user", ASK), ("assistant", REPLY)]


def test_a_call_that_was_not_approved_has_one_failed_result(trial_of):
    names = {"toolCallId": "c", "toolName": "pay"}
    trial = trial_of(
        [
            {"role": "user", "content": "", "parts": [{"type": "text", "text": ASK}]},
            say("assistant", [names | {"type": "tool-call"}, {"type": "tool-approval-request"}]),
            say("tool", [{"type": "tool-approval-response", "approved": False}]),
            say("tool", [names | {"type": "tool-result", "output": {"type": "execution-denied"}}]),
        ]
    )
    assert said(trial)[:2] == [("user", ASK), ("assistant", "pay({})")]
    assert [step.failed for step in trial.steps[2:]] == [True]


def test_a_table_of_several_chats_gives_a_trial_for_each(read):
    rows = [say(role, chat) | {"chatId": chat} for role in ("user", "assistant") for chat in "ab"]
    for content in (rows, lines(*rows)):
        assert [[s.text for s in t.steps] for t in read(content).trials] == [["a", "a"], ["b", "b"]]


def test_messages_that_python_printed_are_read_or_reported(trial_of):
    def traced(*messages):
        call = {"id": "g", "traceId": "t", "type": "GENERATION", "input": {"messages": messages}}
        return trial_of([call | {"output": say("assistant", REPLY)}])

    asked = "ChatMessage(role=<Role.USER: 'user'>, content='1 <b> 2', raw=<Client at 0x1>)"
    called = (
        "ChatMessage(role=<Role.ASSISTANT: 'assistant'>, additional_kwargs={}, blocks=[Block("
        "block_type='tool_call', tool_call_id='c', tool_name='look', tool_kwargs={'n': -1})])"
    )
    trial = traced(asked, called, "ToolMessage(content='7', tool_call_id='c')")
    assert said(trial)[:3] == [("user", "1 <b> 2"), ("assistant", 'look({"n": -1})'), ("tool", "7")]
    assert (trial.marks, [mark.kind for mark in traced(asked[:50]).marks]) == ([], ["not_imported"])


def test_claude_code_keeps_a_queued_prompt_and_speaks_for_nobody(trial_of):
    log = samples.claude_code()
    queued = {"type": "queued_command", "prompt": "Stop."}
    log += [
        {"type": "attachment", "sessionId": "s", "attachment": queued},
        claude_line(20, say("user", "<task-notification>done</task-notification>")),
        claude_line(21, say("assistant", "No response requested.") | {"model": "<synthetic>"}),
    ]
    assert [step.role for step in trial_of(lines(*log)).steps[-3:]] == ["user", "system", "system"]


def test_claude_code_s_result_after_a_crash_does_not_make_the_run_free(trial_of):
    result = {"type": "result", "subtype": "error_during_execution", "session_id": "s"}
    result |= {"total_cost_usd": 0, "usage": {"input_tokens": 0, "output_tokens": 0}}
    usage = trial_of(lines(*samples.claude_code(), result)).usage["agent"]
    assert (usage.tokens, usage.cost) == (24, None)


def test_codex_s_tokens_count_once_through_turns_restarts_and_forks(read, trial_of):
    def counts(n):
        return {"input_tokens": n, "output_tokens": 0}

    reply = {"type": "item.completed", "item": {"type": "agent_message", "text": REPLY}}
    turns = [{"type": "turn.completed", "usage": counts(n)} for n in (10, 30)]
    assert trial_of(lines(reply, *turns)).usage["agent"].tokens == 30
    log = [line for line in samples.codex() if "info" not in line["payload"]]
    for total, last in ((10, 10), (30, 20), (30, 20), (5, 5)):
        info = {"total_token_usage": counts(total), "last_token_usage": counts(last)}
        log.append(codex_event(type="token_count", info=info))
    assert trial_of(lines(*log)).usage["agent"].tokens == 35
    log[0]["payload"]["forked_from_id"] = "parent"
    fork = read(lines(*log))
    assert (fork.trials[0].usage["agent"].tokens, "forked" in fork.run.warnings[0]) == (None, True)


def test_a_codex_rollout_that_ends_in_an_error_is_errored(trial_of):
    note = codex_event() | {"type": "world_state", "ordinal": 9}
    ending = codex_event(type="task_complete", error={"message": "overloaded"})
    trial = trial_of(lines(*samples.codex(), ending, note))
    assert (trial.outcome, trial.error) == ("errored", "overloaded")


def test_openhands_cache_of_events_is_no_second_trial(tmp_path, save):
    (tmp_path / "talk").mkdir()
    for event in samples.openhands():
        save(event, f"talk/events/{event['id']}.json")
    save(samples.openhands(), "talk/event_cache/0-25.json")
    assert [said(trial) for trial in read_traces([tmp_path]).trials] == [CONVERSATION]


def test_an_openhands_error_is_not_hidden_by_a_later_state_update(trial_of):
    events = [
        {"kind": "MessageEvent", "llm_message": say("user", ASK)},
        {"kind": "ACPToolCallEvent", "tool_call_id": "c", "title": "ls", "raw_input": {}},
        {"kind": "ConversationErrorEvent", "code": "LLMError", "detail": "down"},
        {"kind": "ConversationStateUpdateEvent", "key": "execution_status", "value": "error"},
    ]
    trial = trial_of([e | {"id": e["kind"], "timestamp": "", "source": "agent"} for e in events])
    assert (trial.error, said(trial)[1]) == ("down", ("assistant", "ls({})"))


def test_promptfoo_keeps_a_json_reply_whole_and_tests_with_other_options_apart(read):
    result = {
        "success": True,
        "prompt": {"raw": ASK},
        "response": {"output": {"text": "a", "n": 1}},
    }
    tests = [{"vars": {"q": 1}, "options": {"prefix": prefix}} for prefix in "ab"]
    one, other = read({"results": [result | {"testCase": test} for test in tests]}).trials
    assert (one.steps[-1].text, one.task == other.task) == ('{"text": "a", "n": 1}', False)


def test_a_tool_s_result_with_no_role_is_kept(trial_of):
    asked = say("assistant", "") | {"tool_calls": [{"id": "c", "name": "look", "args": {}}]}
    history = [say("user", ASK), asked, {"content": "7", "additional_kwargs": {}}]
    trial = trial_of([{"id": "g", "traceId": "t", "type": "GENERATION", "input": history}])
    assert said(trial)[1:] == [("assistant", "look({})"), ("tool", "7")]


@pytest.mark.parametrize("stated", [3, 903])
def test_a_span_s_input_includes_its_cache(trial_of, stated):
    attributes = {
        "openinference.span.kind": "LLM",
        "input.value": ASK,
        "llm.token_count.prompt": stated,
        "llm.token_count.prompt_details.cache_read": 900,
    }
    span = {"name": "n", "context": {"trace_id": "t", "span_id": "s"}, "attributes": attributes}
    assert trial_of([span]).usage["agent"].input_tokens == 903
