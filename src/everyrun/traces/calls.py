"""Tool calls and tool schemas, under the names that each provider and framework gives them."""

from collections import defaultdict, deque
from dataclasses import replace
from typing import Any

from everyrun.records import Step, ToolCall
from everyrun.traces.fields import as_dict, as_list, as_name, as_text, known, pick
from everyrun.traces.jsontext import embedded

CALL_ID = ("call_id", "callId", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId")
_NAME = ("function/name", "custom/name", "name", "function_name", "toolName", "tool.name")
_ARGUMENTS = ("function/arguments", "custom/input", "arguments", "args", "input", "tool.args")
_SCHEMA = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


def tool_call(name: str, arguments: Any, call_id: str = "") -> ToolCall:
    parsed = embedded(arguments)
    if isinstance(parsed, dict) or parsed in (None, ""):
        return ToolCall(name, parsed or {}, call_id)
    return ToolCall(name, id=call_id, malformed=as_text(arguments))


def read_call(call: Any) -> ToolCall:
    name = as_name(pick(call, *_NAME, "function"))
    arguments = pick(call, *_ARGUMENTS)
    if pick(call, "type") in ("custom", "custom_tool_call"):
        arguments = {"input": arguments}  # Free text by design, so not malformed.
    return tool_call(name, arguments, as_name(pick(call, *CALL_ID, "id")))


def read_tools(tools: Any) -> list[dict[str, Any]]:
    """Tool schemas as {"name", "description", "parameters"}."""
    declared = [
        as_dict(pick(tool, "function")) or as_dict(tool)
        for entry in map(embedded, as_list(embedded(tools)))
        for tool in as_list(pick(entry, "function_declarations", "functionDeclarations")) or [entry]
    ]
    return [
        known(name=name, description=as_text(tool.get("description")))
        | {"parameters": as_dict(embedded(pick(tool, *_SCHEMA)))}
        for tool in declared
        if (name := as_name(tool.get("name")))
    ]


def link_calls(steps: list[Step]) -> None:
    """Give every call an id of its own, and every result its call's id and name.

    Sources reuse ids (tau-bench does in a quarter of its runs) or have none.
    """
    taken: set[str] = set()
    answered: set[str] = set()
    waiting: defaultdict[tuple[str, str], deque[ToolCall]] = defaultdict(deque)
    for step in steps:
        keys_here: set[tuple[str, str]] = set()
        for index, call in enumerate(step.tool_calls):
            unique = call.id
            while not unique or unique in taken:
                unique = f"{unique or 'call'}_{len(taken) + 1}"
            taken.add(unique)
            step.tool_calls[index] = linked = replace(call, id=unique)
            for key in (("id", call.id), ("name", call.name), ("name", "")):
                if key[0] == "id" and key not in keys_here:
                    waiting[key].clear()  # A reused id means the latest call that has it.
                keys_here.add(key)
                waiting[key].append(linked)
        if step.role == "tool":
            by_id = waiting.get(("id", step.call_id)) if step.call_id else None
            unnamed = waiting[("id", "")] if step.call_id else waiting[("name", step.name or "")]
            _answer(step, by_id or unnamed, answered)


def _answer(result: Step, calls: deque[ToolCall], answered: set[str]) -> None:
    while calls:
        call = calls.popleft()
        if call.id not in answered:
            answered.add(call.id)
            result.call_id, result.name = call.id, result.name or call.name
            return
