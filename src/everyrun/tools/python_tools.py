"""Python functions as tools: their schemas, their arguments and their results."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import pydantic
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from everyrun.processes import JobThread, load_module
from everyrun.records import TOOL_NAME, InputError, ToolError, ToolSpec, describe

_FILLED_IN = ("db", "now", "context", "services")


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@dataclass(frozen=True, slots=True)
class ToolInfo:
    """What is known of a tool, in whichever process it runs."""

    spec: ToolSpec
    where: str | None
    wants: dict[str, bool]
    """The parameters that everyrun fills in, each with whether the tool cannot run without it."""


class PythonTool:
    """A function marked with `@tool`. Raises InputError if it cannot be offered to a model."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        code = getattr(inspect.unwrap(function), "__code__", None)
        where = f"{code.co_filename}:{code.co_firstlineno}" if code else None
        name = getattr(function, TOOL_NAME)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) or name == "say":
            raise InputError(
                f'"{name}" cannot name a tool: use up to 64 ASCII letters, digits, "_" and "-", '
                'and not "say".',
                where,
            )
        parameters = inspect.signature(function).parameters
        filled_in = (parameters[key] for key in _FILLED_IN if key in parameters)
        wants = {each.name: each.default is each.empty for each in filled_in}
        self._names = [key for key in parameters if key not in _FILLED_IN]
        try:
            self._model = _arguments_model(function, [parameters[key] for key in self._names])
            schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        except Exception as error:
            raise InputError(
                f'the parameters of "{name}" cannot be described to a model: '
                f"{describe(error).splitlines()[0]} The connection's parameter must be named db.",
                where,
            ) from None
        del schema["title"]
        self.info = ToolInfo(ToolSpec(name, inspect.getdoc(function) or "", schema), where, wants)

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The agent's arguments as the function's. Raises ToolError if they do not fit."""
        try:
            parsed = self._model.model_validate(arguments)
        except pydantic.ValidationError as invalid:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
            raise ToolError(f"Invalid arguments. {'; '.join(problems)}") from None
        return dict(zip(self._names, vars(parsed).values(), strict=True))

    def run(self, bound: Mapping[str, Any], offered: Mapping[str, Any], thread: JobThread) -> str:
        """From inside a job of the thread, call the function and return its result as text."""
        filled = {name: offered[name] for name in self.info.wants if offered[name] is not None}
        result = thread.call(lambda: self.function(**bound, **filled))
        if isinstance(result, str):
            return result
        return to_json(result, bytes_mode="hex", fallback=_as_json).decode()


def _arguments_model(
    function: Callable[..., Any], parameters: list[inspect.Parameter]
) -> type[pydantic.BaseModel]:
    # Only these hints are resolved: the type of `db` is often imported for type checkers alone.
    def hinted() -> None: ...

    hinted.__annotations__ = {
        p.name: p.annotation for p in parameters if p.annotation is not p.empty
    }
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    hints = get_type_hints(hinted, namespace, include_extras=True)

    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f'"{parameter}" cannot be passed by name.')
        default = ... if parameter.default is parameter.empty else parameter.default
        # Fields go by an alias, so that a parameter can be called `schema`, `json` or `_id`.
        hint = Annotated[hints.get(parameter.name, Any), pydantic.Field(alias=parameter.name)]  # type: ignore[valid-type]
        fields[f"field_{index}"] = (hint, default)
    return pydantic.create_model("Arguments", __config__={"extra": "forbid"}, **fields)


def load_tools(files: Iterable[tuple[Path, str | None]]) -> list[PythonTool]:
    """Those of each file, which comes with the place that names it."""
    tools: dict[str, PythonTool] = {}
    for path, where in files:
        members = filter(callable, vars(load_module(path, where)).values())
        marked = [each for each in members if TOOL_NAME in getattr(each, "__dict__", ())]
        if not marked:
            raise InputError(f"{path} has no tools. Put @everyrun.tool above each one.", where)
        for tool in map(PythonTool, dict.fromkeys(marked)):
            name = tool.info.spec.name
            if (first := tools.setdefault(name, tool).info.where) != tool.info.where:
                raise InputError(f'"{name}" is already at {first}.', tool.info.where)
    return list(tools.values())


def _as_json(value: Any) -> Any:
    """A driver's row by its columns, and anything else as it prints."""
    return dict(value) if hasattr(value, "keys") else str(value)
