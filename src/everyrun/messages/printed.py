"""Reads values that a log holds only as Python prints them. Nothing is run."""

import ast
import json
import re
import warnings
from typing import Any

from everyrun.messages.values import as_dict, as_list, as_name

_MAX_LENGTH = 1_000_000
_STRING = r"""'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?"""
# An enum prints as <Role.USER: 'user'>, and an object with no repr as <Client object at 0x1>.
_STRING_OR_OBJECT = re.compile(rf"({_STRING})|<[\w.]++: ('[^']*+')>|<[^<>]*+>")
_MESSAGE = re.compile(r"\[?\w*Message\(\w+=")
_CLASS = "__class__"


def read_printed(text: str) -> Any:
    """The value that a repr spells, with each object as a dict of its fields. Else None."""
    if len(text) > _MAX_LENGTH:
        return None
    source = _STRING_OR_OBJECT.sub(lambda found: found[1] or found[2] or "None", text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            value = _value(ast.parse(source, mode="eval").body)
        return json.loads(json.dumps(value, allow_nan=False, default=lambda _: None))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name(id=name)) if name.endswith("Message"):
            return {_CLASS: name} | {each.arg: _value(each.value) for each in node.keywords}
        case ast.Call():
            return {each.arg: _value(each.value) for each in node.keywords}
        case ast.List() | ast.Tuple():
            return [_value(each) for each in node.elts]
        case ast.Dict():
            return dict(zip(map(_value, node.keys), map(_value, node.values), strict=True))
    return node and ast.literal_eval(node)


def printed_messages(value: Any) -> list[dict[str, Any]]:
    """The messages in a repr such as "ChatMessage(role=...)", or in a list of them: all or none."""
    found: list[dict[str, Any]] = []
    for text in as_list(value) or [value]:
        read = read_printed(text) if isinstance(text, str) and _MESSAGE.match(text) else None
        messages = as_list(read) or [read]
        if not all(_CLASS in as_dict(each) for each in messages):
            return []
        found += map(_as_chat, messages)
    return found


def _as_chat(fields: dict[str, Any]) -> dict[str, Any]:
    """LangChain's class gives the role. LlamaIndex has blocks, and keeps its calls aside."""
    role = as_name(fields[_CLASS]).removesuffix("Message").lower()
    blocks = [
        {"type": b.get("block_type")} | b for b in map(as_dict, as_list(fields.get("blocks")))
    ]
    return {"role": role, "content": blocks} | as_dict(fields.get("additional_kwargs")) | fields
