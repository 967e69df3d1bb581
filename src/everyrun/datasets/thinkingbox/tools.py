"""The tools that a scenario allows, as ThinkingBox shows them to a model."""

from collections.abc import Mapping, Sequence
from typing import Any

from everyrun.datasets.thinkingbox.forms import ToolForm
from everyrun.records import InputError, ToolSpec, did_you_mean


def shown_tools(allowed: Sequence[ToolForm], offered: Mapping[str, ToolSpec]) -> list[ToolSpec]:
    for tool in allowed:
        if tool.name not in offered:
            hint = did_you_mean(tool.name, offered)
            raise InputError(f'its scenario lists "{tool.name}", which no server offers.{hint}')
    return [_shown(tool, offered[tool.name]) for tool in allowed]


def _shown(tool: ToolForm, spec: ToolSpec) -> ToolSpec:
    schema = _inlined(spec.parameters, spec.parameters.get("$defs", {}), ())
    schema.pop("title", None)
    for name, argument in schema.get("properties", {}).items():
        if isinstance(argument, dict):
            argument.pop("title", None)
            if name in tool.override_arg_description:
                argument["description"] = tool.override_arg_description[name]
    description = (
        spec.description if tool.override_description is None else tool.override_description
    )
    return ToolSpec(spec.name, description, schema)


def _inlined(node: Any, definitions: Mapping[str, Any], inside: tuple[str, ...]) -> Any:
    """A copy with each `$ref` written out. One that refers to itself is left as any value."""
    if isinstance(node, list):
        return [_inlined(item, definitions, inside) for item in node]
    if not isinstance(node, dict):
        return node
    name = str(node.get("$ref")).removeprefix("#/$defs/")
    rest = {
        key: _inlined(value, definitions, inside)
        for key, value in node.items()
        if key != "$defs" and not (key == "$ref" and name in definitions)
    }
    if name not in definitions or name in inside:
        return rest
    return _inlined(definitions[name], definitions, (*inside, name)) | rest
