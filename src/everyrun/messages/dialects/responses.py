"""OpenAI's Responses API. Those of its items that have a role are read by `chat`."""

from collections.abc import Iterator, Sequence
from typing import Any

from everyrun.messages.content import (
    assistant_step,
    read_call,
    read_parts,
    reasoning_text,
    says_failed,
    text_of,
    tool_call,
    tool_result,
)
from everyrun.messages.protocol import (
    Finish,
    ModelReply,
    OutgoingStep,
    arguments_json,
    sendable_arguments,
)
from everyrun.messages.tool_schemas import function_schema
from everyrun.messages.values import JsonObject, as_dict, as_name, has, pick
from everyrun.records import Step, ToolSpec


def matches(value: Any) -> bool:
    kind = as_name(pick(value, "type"))
    return kind == "reasoning" or kind.endswith(("_call", "_call_output", "_call_result"))


def read(message: Any, logged: bool) -> list[Step]:
    """The item of a tool that the provider runs has no name, and may hold its own result."""
    kind = pick(message, "type")
    if kind == "reasoning":
        return [Step("assistant", reasoning=reasoning_text(message))]
    if not kind.endswith("_call"):
        output = pick(message, "output")
        if isinstance(text := pick(output, "text"), str) and (logged or has(output, "type")):
            output = text
        return [tool_result(message, [output] if has(output, "image_url") else output)]
    call = read_call(message, logged=logged)
    if not call.name:
        given = {key: pick(message, key) for key in ("queries", "code") if has(message, key)}
        arguments = pick(message, "action", "operation", "arguments", "input") or given
        call = tool_call(kind.removesuffix("_call"), arguments, call.id, logged=logged)
    output = pick(message, "output", "outputs", "results")
    ran = output is not None or says_failed(message)
    return [Step("assistant", tool_calls=[call]), *([tool_result(message, output)] if ran else [])]


def read_response(body: JsonObject) -> ModelReply:
    """The reply in a response body.

    Raises LookupError, TypeError, AttributeError or ValueError if the body is no whole reply.
    """
    output, status = body["output"], body.get("status", "completed")
    if status not in ("completed", "incomplete") or not isinstance(output, list):
        raise ValueError(status)
    texts, thoughts, calls = [], [], []
    for item in output:
        if item["type"] == "message":
            texts.append(text_of(read_parts(item["content"])))
        elif item["type"] == "reasoning":
            thoughts.append(text_of(read_parts(item.get("summary") or item.get("content") or [])))
        elif item["type"] == "function_call":
            calls.append(tool_call(item["name"], item.get("arguments"), item.get("call_id")))
    finish: Finish = "stop"
    if status == "incomplete" or any(item.get("status") == "incomplete" for item in output):
        filtered = pick(body, "incomplete_details/reason") == "content_filter"
        finish = "blocked" if filtered else "length"
    said, thought = ("\n\n".join(filter(None, parts)) for parts in (texts, thoughts))
    return ModelReply(assistant_step(said, thought, calls), finish, _replayable(output))


def _replayable(output: list[JsonObject]) -> list[JsonObject]:
    """The items that can be sent back.

    A reasoning item is refused without the item that followed it, or without its content.
    """
    items = list(output)
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    kept = [
        item
        for item in items
        if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]
    if len(kept) == len(items):
        return items
    # An id would tie an item to the reasoning that is left out.
    return [
        {key: value for key, value in item.items() if key != "id"}
        for item in kept
        if item["type"] != "reasoning"
    ]


def assemble(events: list[JsonObject]) -> JsonObject:
    """The response as its last event has it. Empty for another API's events."""
    return as_dict(next((e["response"] for e in reversed(events) if "response" in e), None))


def write_request(steps: Sequence[OutgoingStep], tools: Sequence[ToolSpec]) -> JsonObject:
    """The fields of a request body that hold the conversation and the tools."""
    body: JsonObject = {"input": [item for outgoing in steps for item in _items(outgoing)]}
    # Strict is the default here, and would make every optional argument required.
    functions = [{"type": "function", **function_schema(tool), "strict": False} for tool in tools]
    return body | {"tools": functions} if tools else body


def _items(outgoing: OutgoingStep) -> Iterator[JsonObject]:
    step, ids, items = outgoing
    if items:
        calls = zip(ids, step.tool_calls, strict=True)
        for item in items:
            if item["type"] != "function_call":
                yield item
                continue
            id, call = next(calls)
            arguments = sendable_arguments(item.get("arguments"), call)
            yield item | {"call_id": id, "name": call.name, "arguments": arguments}
    elif step.role == "tool":
        yield {"type": "function_call_output", "call_id": ids[0], "output": step.text}
    else:
        if step.text or step.role == "user":
            yield {"role": step.role, "content": step.text}
        for id, call in zip(ids, step.tool_calls, strict=True):
            function = {"name": call.name, "arguments": arguments_json(call)}
            yield {"type": "function_call", "call_id": id, **function}
