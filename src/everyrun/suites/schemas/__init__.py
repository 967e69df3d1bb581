"""JSON Schemas of suite.yaml and of a file of tasks, for editors.

They are generated from the forms: `python -m everyrun.suites.schemas` writes them again.
"""

import json
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from everyrun.backends.config import BACKENDS, DEFAULT_TYPE
from everyrun.files import Form, OneOrMore
from everyrun.suites.forms import SuiteForm, TaskForm

_HERE = Path(__file__).parent
_BUILT_IN = ["sqlite", "postgres", "python"]
_AS_LIST = get_args(OneOrMore)[1].func


def shipped_schemas() -> list[Path]:
    """The schema files that come with everyrun."""
    return sorted(_HERE.glob("*.json"))


def generate_schemas() -> dict[Path, str]:
    """The text that each file should hold."""
    suite = _schema(SuiteForm, "An everyrun suite")
    tasks = _schema(list[TaskForm], "A file of everyrun tasks")
    _allow_short_forms(tasks["$defs"])
    # The suite's form leaves its own tasks to be checked one by one, for better messages.
    entry = {"anyOf": [{"type": "string"}, tasks["items"]]}
    suite["properties"]["tasks"]["anyOf"] = [entry, {"type": "array", "items": entry}]
    suite["$defs"] |= tasks["$defs"]
    _describe_backends(suite)
    return {
        _HERE / name: json.dumps(schema, indent=1, sort_keys=True) + "\n"
        for name, schema in (("suite.json", suite), ("tasks.json", tasks))
    }


def _describe_backends(suite: dict[str, Any]) -> None:
    """Each built-in type of backend has its own keys, and any other type may have any."""
    other = {"required": ["type"], "properties": {"type": {"not": {"enum": _BUILT_IN}}}}
    choices = [{"type": "null"}, {"type": "object", **other}]
    for name in _BUILT_IN:
        config = TypeAdapter(BACKENDS.load(name)).json_schema(schema_generator=_AsWritten)
        config["properties"]["type"] = {"const": name}
        if name != DEFAULT_TYPE:
            config["required"].append("type")
        suite["$defs"] |= config.pop("$defs") | {config["title"]: config}
        choices.append({"$ref": f"#/$defs/{config['title']}"})
    del suite["$defs"]["BackendConfig"]
    suite["properties"]["backend"] = {"anyOf": choices}


def _allow_short_forms(forms: dict[str, Any]) -> None:
    """An alternative may be just its changes, and a query's row may name its columns."""
    expect, sql = (forms[name]["properties"] for name in ("ExpectForm", "SqlForm"))
    expect["any_of"]["items"] = {
        "anyOf": [expect["any_of"]["items"], expect["changes"]["anyOf"][0]]
    }
    sql["rows"]["items"] = {}


def _schema(form: type[Form] | type[list[TaskForm]], title: str) -> dict[str, Any]:
    schema = TypeAdapter(form).json_schema(schema_generator=_AsWritten)
    return schema | {"$schema": _AsWritten.schema_dialect, "title": title}


class _AsWritten(GenerateJsonSchema):
    """Describes what a file may say, including the short forms that validators expand."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        if schema["function"]["function"] is _AS_LIST:
            return {"anyOf": [described, described["items"]]}
        return described

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        # Not `oneOf`: with short forms, a value can fit two of the choices.
        return {"anyOf": [self.generate_inner(choice) for choice in schema["choices"].values()]}
