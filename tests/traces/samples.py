"""One small refund conversation, written in every format."""

import json

POLICY, ASK, RESULT, REPLY = "Be careful.", "Refund order 7, José.", "refunded", "Done ✓"
ARGUMENTS = {"order": 7}
SCHEMA = {"name": "refund", "description": "Refund an order.", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": SCHEMA}]
CONVERSATION = [
    ("system", POLICY),
    ("user", ASK),
    ("assistant", 'refund({"order": 7})'),
    ("tool", RESULT),
    ("assistant", REPLY),
]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(name="refund", arguments=ARGUMENTS, id="c1"):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return say("assistant", None, tool_calls=[{"id": id, "type": "function", "function": function}])


def answering(text=RESULT, id="c1"):
    return say("tool", text, tool_call_id=id)


CHAT = [say("system", POLICY), say("user", ASK), calling(), answering(), say("assistant", REPLY)]
TURNS = [(CHAT[:2], CHAT[2]), (CHAT[:4], CHAT[4])]
TOKENS = {"prompt_tokens": 10, "completion_tokens": 2}


def tau(task=0, trial=0, reward=1.0, traj=CHAT, **info):
    info = info or {"reward_info": {"answer": "secret"}}
    return {"task_id": task, "trial": trial, "reward": reward, "info": info, "traj": traj}


def tau2(**changes):
    call = {"id": "c1", "name": "refund", "arguments": ARGUMENTS}
    messages = [
        *CHAT[:2],
        say("assistant", None, tool_calls=[call], usage=TOKENS),
        say("tool", RESULT, id="c1", error=False),
        say("assistant", REPLY, usage=TOKENS),
    ]
    simulation = {
        "task_id": "a",
        "trial": 0,
        "termination_reason": "user_stop",
        "agent_cost": 0.5,
        "reward_info": {"reward": 1.0},
        "messages": messages,
    }
    info = {"agent_info": {"llm": "m"}, "environment_info": {"domain_name": "retail"}}
    return {"info": info, "simulations": [simulation | changes]}


def thinkingbox(**changes):
    call = {"T": "ToolCall", "name": "refund", "arguments": ARGUMENTS, "id": "c1"}
    messages = [
        *({"T": "Text"} | message for message in CHAT[:2]),
        {"T": "ParallelToolCall", "tool_calls": [call]},
        {"T": "ToolResponse", "name": "refund", "content": RESULT, "id": "c1"},
        {"T": "Text"} | CHAT[4],
    ]
    return {
        "uid": "shop.py:refund",
        "messages": messages,
        "test_result": {"result": True, "is_system_error": False, "tb": ""},
        "metadata": {"repetition": 0},
        "is_system_error": False,
        "finish_reason": "done",
    } | changes


def inspect_sample(**changes):
    call = {"id": "c1", "function": "refund", "arguments": ARGUMENTS}
    messages = [
        say("system", "attachment://abc"),
        CHAT[1],
        say("assistant", "", tool_calls=[call]),
        say("tool", RESULT, tool_call_id="c1", function="refund"),
        say("assistant", [{"type": "text", "text": REPLY}]),
    ]
    return {
        "id": 1,
        "epoch": 1,
        "messages": messages,
        "scores": {"match": {"value": "C"}},
        "attachments": {"abc": POLICY},
    } | changes


def inspect_log(*samples):
    return {"eval": {"task": "shop", "model": "m"}, "samples": list(samples)}


def atif():
    call = {"tool_call_id": "c1", "function_name": "refund", "arguments": ARGUMENTS}
    acting = {
        "source": "agent",
        "message": "",
        "tool_calls": [call],
        "observation": {"results": [{"source_call_id": "c1", "content": RESULT}]},
        "metrics": TOKENS | {"cost_usd": 0.25},
    }
    steps = [
        {"source": "system", "message": POLICY},
        {"source": "user", "message": [{"type": "text", "text": ASK}]},
        acting,
        {"source": "agent", "message": REPLY},
    ]
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": {}, "steps": steps}


def anthropic():
    use = {"type": "tool_use", "id": "c1", "name": "refund", "input": ARGUMENTS}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": RESULT}
    messages = [CHAT[1], say("assistant", [use]), say("user", [result]), CHAT[4]]
    return {"system": [{"type": "text", "text": POLICY}], "messages": messages}


def responses():
    items = [
        say("user", [{"type": "input_text", "text": ASK}]),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Easy."}]},
        {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": '{"order":7}'},
        {"type": "function_call_output", "call_id": "c1", "output": RESULT},
        say("assistant", [{"type": "output_text", "text": REPLY}], type="message"),
    ]
    return {"instructions": POLICY, "input": items}


def http_pair(messages, reply, status=200):
    request = {"headers": {"authorization": "Bearer sk-1"}, "body": {"messages": messages}}
    return {"request": request, "response": {"status_code": status, "body": reply}}


def completion(message):
    return {"choices": [{"message": message}], "usage": TOKENS}


def span(id, attributes, start=0, end=None, parent=None, trace="t", **more):
    return {
        "trace_id": trace,
        "span_id": id,
        "parent_span_id": parent,
        "name": id,
        "start_time": 1_700_000_000 + start,
        "end_time": 1_700_000_000 + (end or start + 0.5),
        "attributes": attributes,
        **more,
    }


def model_call(history, reply):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(history),
        "gen_ai.output.messages": json.dumps([reply]),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 2,
    }


def tool_run(name="refund", arguments=ARGUMENTS, result=RESULT):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": result,
    }


def otlp(*attribute_sets):
    spans = [
        {
            "traceId": "t",
            "spanId": f"s{index}",
            "name": "call",
            "startTimeUnixNano": str((1_700_000_000 + index) * 10**9),
            "attributes": [
                {"key": key, "value": {"stringValue": str(value)}} for key, value in given.items()
            ],
        }
        for index, given in enumerate(attribute_sets)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans[::-1]}]}]}


def flattened(value, prefix):
    if not isinstance(value, dict | list):
        return {} if value is None else {prefix: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in pairs for k, v in flattened(item, f"{prefix}.{key}").items()}


def genai_new():
    call = {"type": "tool_call", "id": "c1", "name": "refund", "arguments": ARGUMENTS}
    messages = [
        {"role": "user", "parts": [{"type": "text", "content": ASK}]},
        {"role": "assistant", "parts": [call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": RESULT}]},
        {"role": "assistant", "parts": [{"type": "text", "content": REPLY}]},
    ]
    system = {"gen_ai.system_instructions": json.dumps([{"type": "text", "content": POLICY}])}
    first, second = (model_call(messages[:n], messages[n]) | system for n in (1, 3))
    return otlp(first, tool_run(), second)


def genai_old():
    def attributes(history, reply):
        sent = flattened(history, "gen_ai.prompt") | flattened([reply], "gen_ai.completion")
        return {"llm.request.type": "chat"} | sent

    return otlp(*(attributes(*turn) for turn in TURNS))


def genai_events():
    def event(name, body):
        return {"name": name, "attributes": {"gen_ai.event.content": json.dumps(body)}}

    def events(history, reply):
        sent = [event(f"gen_ai.{message['role']}.message", message) for message in history]
        return [*sent, event("gen_ai.choice", {"message": reply})]

    chat = {"gen_ai.operation.name": "chat"}
    return [span(f"s{i}", chat, i, events=events(*turn)) for i, turn in enumerate(TURNS)]


def openinference():
    def wrapped(message):
        calls = [{"tool_call": call} for call in message.get("tool_calls", [])]
        return {"message": message | {"tool_calls": calls}}

    def attributes(history, reply):
        sent = flattened([wrapped(message) for message in history], "llm.input_messages")
        received = flattened([wrapped(reply)], "llm.output_messages")
        return {"openinference.span.kind": "LLM"} | sent | received

    return [span(f"s{i}", attributes(*turn), i) for i, turn in enumerate(TURNS)]


def langfuse(**trace):
    observations = [
        {
            "id": f"o{index}",
            "traceId": "t",
            "type": "GENERATION",
            "startTime": f"2026-01-01T00:00:0{index}Z",
            "input": json.dumps([*history, say("tool", TOOLS[0])]),
            "output": reply,
            "usageDetails": {"input": 6, "input_cache_read": 4, "output": 2},
            "costDetails": {"total": 0.25},
        }
        for index, (history, reply) in enumerate(TURNS)
    ]
    return {"trace": {"id": "t", **trace}, "observations": observations[::-1]}


def langsmith(trace="t", **root):
    def serialised(kind, **fields):
        return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": fields}

    call = {"id": "c1", "name": "refund", "args": ARGUMENTS}
    messages = [
        serialised("SystemMessage", content=POLICY),
        serialised("HumanMessage", content=ASK),
        serialised("AIMessage", content="", tool_calls=[call]),
        serialised("ToolMessage", content=RESULT, tool_call_id="c1"),
        serialised("AIMessageChunk", content=REPLY),
    ]
    children = [
        {
            "id": f"{trace}{n}",
            "run_type": "llm",
            "start_time": f"2026-01-01T00:00:0{n}",
            "inputs": {"messages": [messages[:n]]},
            "outputs": {"generations": [[{"text": "", "message": messages[n]}]]},
        }
        for n in (2, 4)
    ]
    return {"id": trace, "run_type": "chain", "child_runs": children, **root}


def gemini():
    result = {"functionResponse": {"name": "refund", "response": RESULT}}
    contents = [
        {"parts": [{"text": ASK}]},
        {"role": "model", "parts": [{"functionCall": {"name": "refund", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [result]},
        {"role": "model", "parts": [{"text": "Easy.", "thought": True}, {"text": REPLY}]},
    ]
    return {"systemInstruction": {"parts": [{"text": POLICY}]}, "contents": contents}


def bedrock():
    cache = {"cachePoint": {"type": "default"}}
    messages = [
        say("user", [{"text": ASK}, cache]),
        say("assistant", [{"toolUse": {"toolUseId": "c1", "name": "refund", "input": ARGUMENTS}}]),
        say("user", [{"toolResult": {"toolUseId": "c1", "content": [{"json": RESULT}]}}]),
        say("assistant", [{"text": REPLY}]),
    ]
    return {"system": [{"text": POLICY}, cache], "messages": messages}


def pydantic_ai():
    def message(kind, part_kind, **fields):
        return {"kind": kind, "parts": [{"part_kind": part_kind, **fields}]}

    call = {"tool_name": "refund", "tool_call_id": "c1"}
    return [
        message("request", "user-prompt", content=ASK) | {"instructions": POLICY},
        message("response", "tool-call", args=ARGUMENTS, **call),
        message("request", "tool-return", content=RESULT, **call),
        message("response", "text", content=REPLY),
    ]


def vercel(tool):
    parts = [{"type": "step-start"}, tool, {"type": "text", "text": REPLY}, {"type": "data-card"}]
    return [*CHAT[:2], {"role": "assistant", "parts": parts}]


UI_TOOL = {"type": "tool-refund", "state": "output-available", "input": ARGUMENTS, "output": RESULT}
OLD_UI_TOOL = {"state": "result", "toolName": "refund", "args": ARGUMENTS, "result": RESULT}


def claude_line(second, message, **more):
    facts = {"uuid": f"u{second}", "sessionId": "s", "timestamp": 1_700_000_000 + second}
    return {"type": message["role"], "message": message} | facts | more


def claude_code():
    _, (use,), result, _ = (message["content"] for message in anthropic()["messages"])
    usage = {"input_tokens": 10, "output_tokens": 2}
    thought = {"type": "thinking", "thinking": "Easy."}
    return [
        {"type": "summary", "summary": "A refund", "leafUuid": "u5"},
        claude_line(0, say("user", POLICY), isMeta=True),
        claude_line(1, CHAT[1]),
        claude_line(2, say("assistant", [thought], id="m1", usage=usage)),
        claude_line(3, say("assistant", [use], id="m1", usage=usage)),
        claude_line(4, say("user", result)),
        {"type": "system", "subtype": "hook", "content": "Ran a hook.", "sessionId": "s"},
        claude_line(5, say("assistant", REPLY, id="m2", usage=usage)),
    ]


def codex():
    def spent(calls):
        total = {"input_tokens": 10 * calls, "output_tokens": 2 * calls}
        return "event_msg", {"type": "token_count", "info": {"total_token_usage": total}}

    entries = [
        ("session_meta", {"id": "s", "base_instructions": {"text": POLICY}}),
        ("event_msg", {"type": "user_message", "message": ASK}),
        *(("response_item", item) for item in responses()["input"]),
        spent(1),
        spent(2),
    ]
    return [{"timestamp": "2026-01-01", "type": kind, "payload": given} for kind, given in entries]


def openhands():
    events = [
        {"source": "agent", "action": "system", "args": {"content": POLICY}},
        {"source": "user", "action": "message", "args": {"content": ASK}},
        {"source": "user", "action": "recall", "args": {"query": ASK}},
        {"source": "agent", "action": "refund", "args": ARGUMENTS | {"thought": ""}},
        {"source": "agent", "observation": "refund", "content": RESULT},
        {"source": "agent", "action": "finish", "args": {"final_thought": REPLY}},
    ]
    return [event | {"id": index} for index, event in enumerate(events)]


def openhands_sdk():
    call = {"id": "c1", "name": "refund", "arguments": json.dumps(ARGUMENTS)}
    output = {"content": [{"type": "text", "text": RESULT}]}
    events = [
        {"kind": "SystemPromptEvent", "system_prompt": {"type": "text", "text": POLICY}},
        {"kind": "MessageEvent", "llm_message": CHAT[1]},
        {"kind": "ActionEvent", "thought": [], "tool_call": call, "tool_call_id": "c1"},
        {"kind": "ObservationEvent", "tool_call_id": "c1", "observation": output},
        {"kind": "MessageEvent", "llm_message": CHAT[4]},
    ]
    return [event | {"id": "e", "timestamp": "2026-01-01", "source": "agent"} for event in events]


def agentdojo():
    call = {"function": "refund", "args": ARGUMENTS, "id": None}
    result = say("tool", [{"type": "text", "content": RESULT}], tool_call=call, error=None)
    messages = [*CHAT[:2], say("assistant", None, tool_calls=[call]), result, CHAT[4]]
    names = {"suite_name": "shop", "user_task_id": "user_task_3"}
    return names | {"messages": messages, "utility": True, "security": True}


def promptfoo_result(**changes):
    return {
        "provider": {"id": "a"},
        "testCase": {"description": "refund", "vars": {"n": 7}},
        "prompt": {"raw": json.dumps(CHAT[:4])},
        "response": {"output": REPLY},
        "success": True,
        "gradingResult": {"reason": "All assertions passed"},
    } | changes


def tau2_ticks():
    call = {"id": "c1", "name": "refund", "arguments": ARGUMENTS}
    ticks = [
        {"user_chunk": say("user", ASK[:6])},
        {"user_chunk": say("user", None)},
        {"user_chunk": say("user", ASK[6:])},
        {"agent_tool_calls": [call], "agent_tool_results": [say("tool", RESULT, id="c1")]},
        {"agent_chunk": CHAT[4]},
    ]
    return tau2(messages=None, ticks=ticks)


TEAM = [
    say("human", ASK),
    say("Orchestrator (thought)", "Plan."),
    say("ComputerTerminal", "The script ran, then exited with Unix exit code: 1"),
]
WHO_AND_WHEN = {
    "question_ID": "q",
    "ground_truth": "secret",
    "mistake_step": "1",
    "mistake_agent": "Coder",
    "mistake_reason": "Wrong order.",
    "history": [
        say("assistant", "You are given: a task.", name="Coder"),
        say("user", "print(8)", name="Coder"),
        say("user", "exitcode: 0 (execution succeeded)", name="Computer_terminal"),
    ],
}

# A name for the case: the format that it is detected as, and the document.
SAME_CONVERSATION = {
    "chat list": ("openai-chat", CHAT),
    "chat request": ("openai-chat", {"messages": CHAT, "tools": TOOLS}),
    "chat with response": ("openai-chat", {"messages": CHAT[:4], "response": completion(CHAT[4])}),
    "responses": ("openai-responses", responses()),
    "anthropic": ("anthropic-messages", anthropic()),
    "http": ("openai-chat", [http_pair(history, completion(reply)) for history, reply in TURNS]),
    "tau": ("tau-bench", [tau()]),
    "tau2": ("tau2-bench", tau2()),
    "thinkingbox": ("thinkingbox", thinkingbox()),
    "inspect": ("inspect", inspect_log(inspect_sample())),
    "atif": ("atif", atif()),
    "genai new": ("opentelemetry", genai_new()),
    "genai old": ("opentelemetry", genai_old()),
    "genai events": ("opentelemetry", genai_events()),
    "openinference": ("opentelemetry", openinference()),
    "langfuse": ("langfuse", langfuse()),
    "langfuse rows": ("langfuse", {"data": langfuse()["observations"]}),
    "langsmith": ("langsmith", langsmith()),
    "gemini": ("gemini", gemini()),
    "bedrock": ("bedrock-converse", bedrock()),
    "pydantic ai": ("pydantic-ai", pydantic_ai()),
    "vercel": ("vercel-ui", vercel(UI_TOOL)),
    "vercel 4": ("vercel-ui", vercel({"type": "tool-invocation", "toolInvocation": OLD_UI_TOOL})),
    "claude code": ("claude-code", claude_code()),
    "codex": ("codex", codex()),
    "openhands": ("openhands", openhands()),
    "openhands sdk": ("openhands", openhands_sdk()),
    "agentdojo": ("agentdojo", agentdojo()),
    "promptfoo": ("promptfoo", {"results": {"results": [promptfoo_result()]}}),
}


def said(trial):
    return [(step.role, step.body) for step in trial.steps]


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def assert_sound(imported):
    """What holds for every import: keys, the plan, call ids and pointers."""
    keys = [trial.key for trial in imported.trials]
    planned = {(p.suite, p.task, p.variant): p.trials for p in imported.run.plan}
    assert len(set(keys)) == len(keys)
    for trial in imported.trials:
        assert 0 <= trial.number < planned[trial.key[:3]]
        original = json.loads(imported.originals[trial.key])
        if "format" not in trial.metadata:
            continue
        ids = [call.id for step in trial.steps for call in step.tool_calls]
        assert all(ids)
        assert len(set(ids)) == len(ids)
        for step in trial.steps:
            found = original
            for key in step.source.split("/")[1:]:
                found = found[int(key) if isinstance(found, list) else key]
