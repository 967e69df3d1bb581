"""Anthropic's Messages API. In a history or a log, its messages are read by `chat`."""

from collections import defaultdict
from collections.abc import Sequence

from everyrun.messages.content import assistant_step, read_call
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.protocol import Finish, ModelReply, OutgoingStep
from everyrun.messages.values import JsonObject, as_dict, as_name, as_text, pick
from everyrun.records import ToolSpec

_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "pause_turn": "length",
    "model_context_window_exceeded": "context",
    "refusal": "blocked",
}
_NOTHING = {"type": "text", "text": "(empty)"}

_DELTAS = {
    "text": "text",
    "thinking": "thinking",
    "signature": "signature",
    "partial_json": "input",
}


def read_response(body: JsonObject) -> ModelReply:
    """The reply in a response body.

    Raises LookupError, TypeError, AttributeError or ValueError if the body is no whole reply.
    """
    content, reason = body["content"], body["stop_reason"]
    if not isinstance(content, list):
        raise TypeError(content)
    text = "".join(block["text"] for block in content if block["type"] == "text")
    thought = "\n".join(block["thinking"] for block in content if block["type"] == "thinking")
    calls = [read_call(block) for block in content if block["type"] == "tool_use"]
    if not reason or (reason == "tool_use" and not calls):
        raise ValueError(reason)
    items = [block for block in content if block["type"] != "text" or block["text"].strip()]
    step = assistant_step(text, thought, calls)
    return ModelReply(step, _FINISHES.get(reason, "stop"), items, reason == "pause_turn")


def assemble(events: list[JsonObject]) -> JsonObject:
    """The response body. Empty for another API's events."""
    message: JsonObject = {}
    usage: JsonObject = {}
    blocks: defaultdict[str, JsonObject] = defaultdict(dict)
    pieces: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for event in events:
        index = as_name(event.get("index"))
        message |= as_dict(
            event.get("delta" if event.get("type") == "message_delta" else "message")
        )
        counts = as_dict(pick(event, "usage", "message/usage"))
        usage |= {name: count for name, count in counts.items() if count is not None}
        if block := as_dict(event.get("content_block")):
            blocks[index] = block
        for delta, field in _DELTAS.items():
            if piece := pick(event, f"delta/{delta}"):
                pieces[index, field].append(as_text(piece))
    for (index, field), texts in pieces.items():
        text = "".join(texts)
        blocks[index][field] = decode_embedded(text) if field == "input" else text
    return message | {"content": list(blocks.values()), "usage": usage} if message else {}


def write_request(
    steps: Sequence[OutgoingStep], tools: Sequence[ToolSpec], cache: JsonObject | None
) -> JsonObject:
    """The fields of a request body that hold the conversation and the tools.

    `cache` is the `cache_control` of the system message.
    """
    body: JsonObject = {"messages": _messages(steps)}
    system = [block for step, *_ in steps if step.role == "system" for block in _text(step.text)]
    if system:
        # The request's own mark follows the conversation. This one is shared by all trials.
        if cache:
            system[-1]["cache_control"] = cache
        body["system"] = system
    if tools:
        body["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters}
            for t in tools
        ]
    return body


def _messages(steps: Sequence[OutgoingStep]) -> list[JsonObject]:
    """Alternating user and assistant messages. Tool results come first in theirs."""
    messages: list[JsonObject] = [{"role": "user", "content": []}]
    for outgoing in steps:
        role = "assistant" if outgoing.step.role == "assistant" else "user"
        if outgoing.step.role == "system":
            continue
        if messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _blocks(outgoing)
    for message in messages:
        blocks = sorted(message["content"], key=lambda block: block["type"] != "tool_result")
        # A message is refused if it is empty, or ends in thinking.
        if not blocks or blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            blocks.append(_NOTHING)
        message["content"] = blocks
    return messages


def _blocks(outgoing: OutgoingStep) -> list[JsonObject]:
    step, ids, items = outgoing
    if step.role == "tool":
        result = {"type": "tool_result", "tool_use_id": ids[0], "is_error": step.failed}
        if step.text.strip():
            return [result | {"content": step.text}]
        return [result | {"content": [_NOTHING]} if step.failed else result]
    uses = (
        {"type": "tool_use", "id": id, "name": call.name, "input": call.arguments}
        for id, call in zip(ids, step.tool_calls, strict=True)
    )
    if items is None:
        return [*_text(step.text), *uses]
    return [item | next(uses) if item["type"] == "tool_use" else item for item in items]


def _text(text: str) -> list[JsonObject]:
    """A text block, or none for white space, which the API refuses."""
    return [{"type": "text", "text": text}] if text.strip() else []
