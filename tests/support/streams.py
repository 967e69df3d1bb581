"""A model's whole reply as the server-sent events in which its provider would stream it."""

import json

_OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def as_stream(reply, request, breaks=""):
    is_chat = "choices" in reply
    events = list((_chat if is_chat else _responses if "output" in reply else _messages)(reply))
    if is_chat and request.get("stream_options", {}).get("include_usage"):
        events.append(reply | {"object": "chat.completion.chunk", "choices": []})
    if breaks:
        events = events[: len(events) // 2] + [_OVERLOADED] * (breaks == "error")
    lines = [
        ("" if is_chat else f"event: {event['type']}\n") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    return "".join(lines) + "data: [DONE]\n\n" * (is_chat and not breaks)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(reply):
    (choice,) = reply["choices"]
    deltas = [{"role": "assistant"}]
    deltas += [{"content": half} for half in _halves(choice["message"]["content"] or "")]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        first, rest = _halves(call["function"]["arguments"])
        opening = call | {"index": index, "function": call["function"] | {"arguments": first}}
        closing = {"index": index, "function": {"arguments": rest}}
        deltas += [{"tool_calls": [opening]}, {"tool_calls": [closing]}]
    for delta, reason in [*((delta, None) for delta in deltas), ({}, choice["finish_reason"])]:
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        yield reply | {"object": "chat.completion.chunk", "choices": choices, "usage": None}


def _responses(reply):
    started = reply | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    for index, item in enumerate(reply["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{reply['status']}", "response": reply}


def _messages(reply):
    usage = reply["usage"] | {"output_tokens": 1}
    started = reply | {"content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": started}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            empty, kind, name, text = {"text": ""}, "text_delta", "text", block["text"]
        else:
            empty, kind, name = {"input": {}}, "input_json_delta", "partial_json"
            text = json.dumps(block["input"])
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for half in _halves(text):
            delta = {"type": kind, name: half}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reply["stop_reason"]},
        "usage": {"output_tokens": reply["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}
