"""LangChain's messages: its objects, their fields as JSON, and its three serialised forms."""

from typing import Any

from everyrun.messages.dialects import chat
from everyrun.messages.values import JsonObject, as_dict, as_list, as_name, has, pick
from everyrun.records import Step

_FIELDS = ("content", "name", "tool_call_id", "status")


def matches(value: Any) -> bool:
    message = _unwrap(value)
    if pick(message, "role"):
        is_own = message is not value or has(message, "additional_kwargs")
    else:
        is_own = chat.speaker_of(message).lower() in chat.ROLES
    return is_own and chat.matches(_as_chat(message))


def read(message: Any, logged: bool) -> list[Step]:
    return chat.read(_as_chat(_unwrap(message)), logged)


def _as_chat(message: Any) -> JsonObject:
    fields = as_dict(message) or {name: pick(message, name) for name in _FIELDS}
    fields = fields | {"role": chat.speaker_of(message)}
    calls = chat.listed_calls(message) or chat.listed_calls(pick(message, "additional_kwargs"))
    return fields | {"tool_calls": calls, "invalid_tool_calls": []} if calls else fields


def _unwrap(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) == 2 and as_name(value[0]) in chat.ROLES:
        return {"role": value[0], "content": value[1]}
    fields = as_dict(value)
    if list(fields) == ["content", "additional_kwargs"] and fields["additional_kwargs"] == {}:
        return fields | {"role": "tool"}  # Langfuse's JS handler gives a tool's name, or no role.
    if has(fields, "lc", "kwargs"):
        return {"type": (as_list(fields.get("id")) or [""])[-1]} | as_dict(fields["kwargs"])
    if has(fields, "type", "data") and has(fields["data"], "content"):
        return {"type": fields["type"]} | as_dict(fields["data"])
    return value
