"""Tool schemas: read from any provider's form, and written in a form that all of them accept.

MCP allows names and schemas that providers refuse.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from everyrun.messages.json_text import decode_embedded, encode_json
from everyrun.messages.values import JsonObject, as_dict, as_list, as_name, as_text, non_empty, pick
from everyrun.records import Step, ToolSpec

_SCHEMA = (
    "inputSchema/json",
    "parameters",
    "input_schema",
    "inputSchema",
    "parameters_json_schema",
)

_LONGEST_NAME = 64
# Gemini alone refuses a digit or a hyphen at the start.
_ACCEPTED_NAME = re.compile(rf"[A-Za-z_][\w-]{{0,{_LONGEST_NAME - 1}}}", re.ASCII)
_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = (*_COMBINATIONS, "not", "enum", "const")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_SUBSCHEMAS = (*_COMBINATIONS, "items", "prefixItems", "additionalProperties")


def read_tools(tools: Any) -> list[dict[str, Any]]:
    """Tool schemas as {"name", "description", "parameters"}."""
    declared = [
        as_dict(pick(tool, "function", "toolSpec")) or as_dict(tool)
        for entry in map(decode_embedded, as_list(decode_embedded(tools)))
        for tool in as_list(pick(entry, "function_declarations", "functionDeclarations")) or [entry]
    ]
    return [
        non_empty(name=name, description=as_text(tool.get("description")))
        | {"parameters": as_dict(decode_embedded(pick(tool, *_SCHEMA)))}
        for tool in declared
        if (name := as_name(tool.get("name")))
    ]


def function_schema(spec: ToolSpec) -> dict[str, Any]:
    return {"name": spec.name, "description": spec.description, "parameters": spec.parameters}


class OfferedTools:
    """A suite's tools as a model is offered them, and their names in both directions."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self.originals = tools
        self._real = {t.name: t.name for t in tools if _ACCEPTED_NAME.fullmatch(t.name)}
        self._offered = dict(self._real)
        for tool in tools:
            self._offered[tool.name] = name = self._name(tool.name)
            self._real[name] = tool.name
        self._renames = any(real != offered for offered, real in self._real.items())
        self.specs = [_accepted(tool, self._offered[tool.name]) for tool in tools]

    def real_name(self, offered: str) -> str:
        return self._real.get(offered, offered)

    def outgoing(self, step: Step) -> Step:
        """The step with accepted names for its calls, also for tools that a model made up."""
        for call in step.tool_calls:
            if self._name(call.name) != call.name:
                calls = [replace(each, name=self._name(each.name)) for each in step.tool_calls]
                return replace(step, tool_calls=calls)
        return step

    def incoming(self, step: Step) -> Step:
        """The step with the tools' real names."""
        if not self._renames:
            return step
        calls = [replace(call, name=self.real_name(call.name)) for call in step.tool_calls]
        return replace(step, tool_calls=calls, name=step.name and self.real_name(step.name))

    def _name(self, real: str) -> str:
        if real in self._offered:
            return self._offered[real]
        name = re.sub(r"[^\w-]|^(?=[\d-])", "_", real, flags=re.ASCII) or "unknown"
        if name in self._real or len(name) > _LONGEST_NAME:
            digest = hashlib.sha256(real.encode(errors="replace")).hexdigest()[:8]
            return f"{name[: _LONGEST_NAME - 9]}_{digest}"
        return name


def _accepted(tool: ToolSpec, name: str) -> ToolSpec:
    """The tool with a plain object as its schema. Rules that do not fit go in its description."""
    schema = _resolved(tool.parameters, tool.parameters)
    rules = {key: schema[key] for key in _REFUSED_AT_THE_TOP if key in schema}
    properties, required = _arguments(schema, tool.parameters)
    kept = {key: value for key, value in schema.items() if key not in (*rules, "$schema")}
    kept |= {"type": "object", "properties": properties}
    if required:
        kept["required"] = required
    description = tool.description
    if rules:
        kept.pop("unevaluatedProperties", None)
        description += f"\n\nThe arguments must also match: {encode_json(rules).decode()}"
        description = description.lstrip()
    return ToolSpec(name, description, _with_items(kept))


def _resolved(schema: Any, root: JsonObject) -> JsonObject:
    """The schema, with a reference into `root` replaced by what it points to."""
    if not isinstance(schema, dict):
        return {}
    target = pick(root, str(schema.get("$ref")).removeprefix("#/"))
    if not isinstance(target, dict):
        return schema
    return target | {key: value for key, value in schema.items() if key != "$ref"}


def _arguments(
    schema: JsonObject, root: JsonObject, depth: int = 0
) -> tuple[JsonObject, list[str]]:
    """The properties of the schema and all its branches, and the names that are always required."""
    own, required = _of_type(schema, "properties", dict), [*_of_type(schema, "required", list)]
    forms: dict[str, list[Any]] = {}
    for key in _COMBINATIONS if depth < 4 else ():
        listed = _of_type(schema, key, list)
        branches = [_arguments(_resolved(each, root), root, depth + 1) for each in listed]
        for properties, names in branches:
            for name, form in properties.items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
            for name in names:
                always = key == "allOf" or all(name in others for _, others in branches)
                required += [name] if always and name not in required else []
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    return merged | own, required


def _of_type(schema: JsonObject, key: str, kind: type) -> Any:
    return schema[key] if isinstance(schema.get(key), kind) else kind()


def _with_items(schema: Any) -> Any:
    """The schema with one `items` schema for every array, as OpenAI and Gemini demand."""
    if isinstance(schema, list):
        return list(map(_with_items, schema))
    if not isinstance(schema, dict):
        return schema
    fixed = dict(schema)
    for key, value in schema.items():
        if key in _SUBSCHEMAS:
            fixed[key] = _with_items(value)
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            fixed[key] = {name: _with_items(each) for name, each in value.items()}
    if isinstance(fixed.get("items"), list):  # A tuple, as drafts before 2020-12 wrote it.
        fixed["prefixItems"] = fixed.pop("items")
    if "array" in (_of_type(schema, "type", list) or [schema.get("type")]):
        fixed.setdefault("items", {})
    return fixed
