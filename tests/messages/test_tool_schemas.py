"""Schemas that MCP allows, in the forms that providers accept."""

from copy import deepcopy

import pytest

from everyrun.messages import OfferedTools
from everyrun.records import ToolSpec

NUMBER, TEXT = {"type": "integer"}, {"type": "string"}


def offered(schema):
    before = deepcopy(schema)
    (tool,) = OfferedTools([ToolSpec("pay", "Pay.", schema)]).specs
    assert schema == before
    return tool


def test_an_ordinary_tool_is_offered_as_it_is():
    properties = {"items": {"anyOf": [NUMBER, TEXT]}, "oneOf": {"default": {"type": "array"}}}
    schema = {"type": "object", "properties": properties, "required": ["items"]}
    assert offered(schema) == ToolSpec("pay", "Pay.", schema)


@pytest.mark.parametrize("schema", [{}, {"type": "object"}, {"properties": None, "$schema": "x"}])
def test_a_tool_with_no_arguments_has_empty_properties(schema):
    assert offered(schema).parameters == {"type": "object", "properties": {}}


@pytest.mark.parametrize(
    ("key", "required"), [("oneOf", ["id"]), ("anyOf", ["id"]), ("allOf", ["id", "iban"])]
)
def test_branches_at_the_top_are_merged_and_told_in_words(key, required):
    bank = {"properties": {"id": NUMBER, "iban": TEXT}, "required": ["id", "iban"]}
    card = {"properties": {"id": TEXT}, "required": ["id"]}
    tool = offered({key: [{"$ref": "#/$defs/bank"}, card], "$defs": {"bank": bank}})
    assert tool.parameters == {
        "type": "object",
        "properties": {"id": {"anyOf": [NUMBER, TEXT]}, "iban": TEXT},
        "required": required,
        "$defs": {"bank": bank},
    }
    assert tool.description.startswith(f'Pay.\n\nThe arguments must also match: {{"{key}":')


def test_a_schema_that_refers_to_itself_is_still_offered():
    loop = {"properties": {"id": NUMBER}, "anyOf": [{"$ref": "#/$defs/loop"}]}
    tool = offered({"$ref": "#/$defs/loop", "$defs": {"loop": loop}})
    assert tool.parameters.keys() == {"type", "properties", "$defs"}
    assert tool.parameters["properties"] == {"id": NUMBER}


def test_every_array_has_one_schema_for_its_items():
    given = {"any": {"type": ["array", "null"]}, "pair": {"type": "array", "items": [TEXT, NUMBER]}}
    assert offered({"properties": given}).parameters["properties"] == {
        "any": {"type": ["array", "null"], "items": {}},
        "pair": {"type": "array", "prefixItems": [TEXT, NUMBER], "items": {}},
    }
