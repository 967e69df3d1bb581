"""A recorded stream of server-sent events, put together as the reply that it spells out."""

from collections import defaultdict
from typing import Any

from everyrun.traces.fields import as_dict, as_list, as_name, as_text, known, pick
from everyrun.traces.jsontext import embedded

_ANTHROPIC_DELTAS = {"text": "text", "thinking": "thinking", "partial_json": "input"}


def is_stream(body: Any) -> bool:
    return isinstance(body, str) and body.lstrip().startswith(("event:", "data:", ":"))


def assemble(stream: str) -> dict[str, Any]:
    lines = [line for line in stream.split("\n") if line.startswith("data:")]
    events = [as_dict(embedded(line.removeprefix("data:"))) for line in lines]
    if responses := [event["response"] for event in events if "response" in event]:
        return as_dict(responses[-1])
    return _chat(events) if any("choices" in event for event in events) else _anthropic(events)


def _anthropic(events: list[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    blocks: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    pieces: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for event in events:
        index = as_name(event.get("index"))
        message |= as_dict(event.get("message"))
        counts = as_dict(pick(event, "usage", "message/usage"))
        usage |= {name: count for name, count in counts.items() if count is not None}
        if block := as_dict(event.get("content_block")):
            blocks[index] = block
        for delta, field in _ANTHROPIC_DELTAS.items():
            if piece := pick(event, f"delta/{delta}"):
                pieces[index, field].append(as_text(piece))
    for (index, field), texts in pieces.items():
        blocks[index][field] = "".join(texts)
    return message | {"content": list(blocks.values()), "usage": usage} if message else {}


def _chat(events: list[dict[str, Any]]) -> dict[str, Any]:
    reply: dict[str, Any] = {}
    text: list[str] = []
    calls: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    arguments: defaultdict[str, list[str]] = defaultdict(list)
    for event in events:
        reply |= known(model=event.get("model"), usage=event.get("usage"))
        for choice in as_list(event.get("choices")):
            if pick(choice, "index"):
                continue
            text.append(as_text(pick(choice, "delta/content")))
            for call in as_list(pick(choice, "delta/tool_calls")):
                index = as_name(pick(call, "index"))
                calls[index] |= known(id=pick(call, "id"), name=pick(call, "function/name"))
                arguments[index].append(as_text(pick(call, "function/arguments")))
    made = [call | {"arguments": "".join(arguments[index])} for index, call in calls.items()]
    return reply | {"role": "assistant", "content": "".join(text), "tool_calls": made}
