"""OpenAI's Responses, with nothing stored on the server: each request holds the whole history."""

from collections.abc import Iterator, Sequence

from everyrun.models.messages import (
    as_json,
    assistant_step,
    function_of,
    read_call,
    sendable_arguments,
    text_of,
)
from everyrun.models.shapes import field
from everyrun.models.wire.base import Finish, Json, Reply, Turn, Wire
from everyrun.records import ModelSettings, ToolSpec


class Responses(Wire):
    protocol = "responses"
    route = "responses"

    @property
    def token_limit(self) -> str:
        return "max_output_tokens"

    def own_parameters(self, settings: ModelSettings) -> Json:
        if settings.reasoning_effort is None:
            return {"store": False}
        return {
            "store": False,
            "reasoning": {"effort": settings.reasoning_effort},
            "include": ["reasoning.encrypted_content"],
        }

    def conversation(self, turns: Sequence[Turn], tools: Sequence[ToolSpec]) -> Json:
        body: Json = {"input": [item for turn in turns for item in _items(turn)]}
        # Strict is the default here, and would make every optional argument required.
        functions = [{"type": "function", **function_of(tool), "strict": False} for tool in tools]
        return body | {"tools": functions} if tools else body

    def read(self, body: Json) -> Reply:
        output, status = body["output"], body.get("status", "completed")
        if status not in ("completed", "incomplete") or not isinstance(output, list):
            raise ValueError(status)
        texts, thoughts, calls = [], [], []
        for item in output:
            if item["type"] == "message":
                texts.append(text_of(item["content"]))
            elif item["type"] == "reasoning":
                thoughts.append(text_of(item.get("summary") or item.get("content")))
            elif item["type"] == "function_call":
                calls.append(read_call(item["name"], item.get("arguments"), item.get("call_id")))
        finish: Finish = "stop"
        if status == "incomplete" or any(item.get("status") == "incomplete" for item in output):
            filtered = field(body, "incomplete_details", "reason") == "content_filter"
            finish = "blocked" if filtered else "length"
        said, thought = ("\n\n".join(filter(None, parts)) for parts in (texts, thoughts))
        return Reply(assistant_step(said, thought, calls), finish, _replayable(output))


def _replayable(output: list[Json]) -> list[Json]:
    """A reasoning item is refused without the item that followed it, or without its content."""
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


def _items(turn: Turn) -> Iterator[Json]:
    step, ids, items = turn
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
            function = {"name": call.name, "arguments": as_json(call)}
            yield {"type": "function_call", "call_id": id, **function}
