"""Writes a provider's side of the three model APIs, for replies that come from a recording."""

from collections.abc import Iterator

from everyrun.messages.dialects.chat import chat_messages
from everyrun.messages.json_text import encode_json
from everyrun.messages.protocol import arguments_json
from everyrun.messages.values import JsonObject, as_dict, as_list
from everyrun.records import Step

_BLOCK_DELTAS = {
    "text": "text_delta",
    "thinking": "thinking_delta",
    "signature": "signature_delta",
}


def with_message(body: JsonObject, step: Step) -> JsonObject:
    """A response body of the same API, whose message is this step."""
    calls = step.tool_calls
    if "choices" in body:
        reason = "tool_calls" if calls else "stop"
        choice = {"index": 0, "message": chat_messages([step])[0], "finish_reason": reason}
        return body | {"choices": [choice]}
    if "output" in body:
        text = {"type": "output_text", "text": step.text, "annotations": []}
        message = {"type": "message", "id": "msg_replaced", "role": "assistant", "content": [text]}
        items: list[JsonObject] = [
            {"type": "function_call", "call_id": c.id, "name": c.name}
            | {"arguments": arguments_json(c)}
            for c in calls
        ]
        output = [item | {"status": "completed"} for item in items or [message]]
        return body | {"output": output, "status": "completed", "incomplete_details": None}
    uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls]
    content = uses or [{"type": "text", "text": step.text}]
    return body | {"content": content, "stop_reason": "tool_use" if calls else "end_turn"}


def write_stream(body: JsonObject, with_usage: bool) -> bytes:
    """A whole response as server-sent events. `with_usage` is Chat Completions' option."""
    if "choices" in body:
        chunks = [*map(encode_json, _chat_chunks(body, with_usage)), b"[DONE]"]
        return b"".join(b"data: %b\n\n" % chunk for chunk in chunks)
    if "output" in body:
        events: list[JsonObject] = [
            e | {"sequence_number": n} for n, e in enumerate(_responses_events(body))
        ]
    else:
        events = list(_anthropic_events(body))
    return b"".join(
        b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode_json(event))
        for event in events
    )


def _chat_chunks(body: JsonObject, with_usage: bool) -> Iterator[JsonObject]:
    chunk = body | {"object": "chat.completion.chunk", "usage": None}
    for index, choice in enumerate(body["choices"]):
        delta = dict(as_dict(choice.get("message")))
        if calls := as_list(delta.get("tool_calls")):
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(calls)]
        for each, reason in ((delta, None), ({}, choice.get("finish_reason"))):
            yield chunk | {"choices": [{"index": index, "delta": each, "finish_reason": reason}]}
    if with_usage:
        yield chunk | {"choices": [], "usage": body.get("usage")}


def _responses_events(body: JsonObject) -> Iterator[JsonObject]:
    def event(kind: str, place: JsonObject, **fields: object) -> JsonObject:
        return {"type": f"response.{kind}", **place, **fields}

    started: JsonObject = body | {"status": "in_progress", "output": [], "usage": None}
    yield from (event(kind, {}, response=started) for kind in ("created", "in_progress"))
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"])
        yield event("output_item.added", {"output_index": index}, item=item | as_dict(empty))
        if item["type"] == "function_call":
            yield event("function_call_arguments.delta", place, delta=item.get("arguments"))
            yield event("function_call_arguments.done", place, arguments=item.get("arguments"))
        for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
            within, field = (
                place | {"content_index": number},
                "text" if "text" in part else "refusal",
            )
            yield event("content_part.added", within, part=part | {field: ""})
            yield event(f"{part['type']}.delta", within, delta=part.get(field), logprobs=[])
            yield event(f"{part['type']}.done", within, **{field: part.get(field)}, logprobs=[])
            yield event("content_part.done", within, part=part)
        yield event("output_item.done", {"output_index": index}, item=item)
    yield event(body.get("status", "completed"), {}, response=body)


def _anthropic_events(body: JsonObject) -> Iterator[JsonObject]:
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
    for index, block in enumerate(body["content"]):
        texts = [name for name in _BLOCK_DELTAS if name in block]
        deltas = [{"type": _BLOCK_DELTAS[name], name: block[name]} for name in texts]
        empty = block | dict.fromkeys(texts, "")
        if "input" in block:
            written, empty["input"] = encode_json(block["input"]).decode(), {}
            deltas.append({"type": "input_json_delta", "partial_json": written})
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {name: body.get(name) for name in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": body.get("usage")}
    yield {"type": "message_stop"}
