"""The shapes of a dataset's YAML, which is typed as ThinkingBox types it: by YAML 1.1's rules."""

from collections import deque
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import to_jsonable_python

from everyrun.files import (
    MAX_YAML_BYTES,
    YAML_LOADER,
    Document,
    Form,
    bounded_events,
    read_text,
    validate,
)
from everyrun.records import InputError

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

Json = dict[str, Any]
MapOrNull = Annotated[dict[str, T], BeforeValidator(lambda value: {} if value is None else value)]
ListOrNull = Annotated[list[T], BeforeValidator(lambda value: [] if value is None else value)]


class OpenForm(Form):
    """A form that ignores unknown keys, as ThinkingBox does: published files have some."""

    model_config = ConfigDict(extra="ignore")


class ServerEntryForm(OpenForm):
    """One server in servers.yaml."""

    type: Literal["mcp-process", "mcp-remote"] = "mcp-process"
    command: list[str] = []
    env: MapOrNull[str] = {}
    cwd: str | None = None
    endpoint: str = ""
    headers: MapOrNull[str] = {}
    transport: Literal["streamable-http", "sse"] = "streamable-http"
    credential: Any = None


class ServersForm(OpenForm):
    """servers.yaml."""

    servers: dict[str, ServerEntryForm]


class ToolForm(OpenForm):
    """A tool that a scenario allows, and how it is shown and answered."""

    name: str
    override_description: str | None = None
    override_arg_description: MapOrNull[str] = {}
    direct_response: str | None = None
    is_end_turn: bool = False


class BuiltinToolForm(ToolForm):
    """A tool that the agent file defines, and no server runs."""

    description: str
    input_schema: Json


class AgentForm(OpenForm):
    """A file in agent/."""

    system_instructions: str
    builtin_tools: list[BuiltinToolForm]


class FixtureForm(Form):
    """A class to make for a test, with its arguments as further keys."""

    model_config = ConfigDict(extra="allow")

    type: str


class FixturesForm(OpenForm):
    """A conftest.yaml."""

    fixtures: MapOrNull[FixtureForm] = {}


class ScenarioForm(FixturesForm):
    """A file in scenario/."""

    world_state: dict[str, MapOrNull[Any]]
    tools: list[ToolForm]
    bot_instructions: str | None = None
    tags: ListOrNull[str] = []


class CaseForm(Form):
    """The settings of a test case."""

    scenario: str
    query: str
    user_context: str | None = None
    bot_instructions: str | None = None
    init: MapOrNull[MapOrNull[Any]] = {}
    max_user_sim_turns: int = Field(10, ge=0)
    max_agent_sim_turns: int | None = Field(None, ge=1)
    history: str | None = None
    tags: ListOrNull[str] = []
    format_query: bool = False
    """Accepted and without effect, as in ThinkingBox."""


class GoldenCallForm(OpenForm):
    tool: str = ""
    parameters: MapOrNull[Any] = {}


class GoldenForm(OpenForm):
    """The calls that solve a task."""

    tool_interactions: ListOrNull[GoldenCallForm] = []


class YamlCaseForm(CaseForm):
    model_config = ConfigDict(extra="ignore")

    uid: str
    test_code: str


class YamlCasesForm(OpenForm):
    """A YAML file in test_case/."""

    test_cases: list[YamlCaseForm]


def parse_yaml(text: str, path: Path, first_line: int = 1) -> Any:
    """JSON values: a date that YAML made of bare digits is text again, as a server receives it."""
    try:
        deque(bounded_events(text, path, first_line), maxlen=0)
        return to_jsonable_python(yaml.load(text, YAML_LOADER))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or error
        line = first_line + (mark.line if mark else 0)
        raise InputError(f"this is not valid YAML: {problem}.", f"{path}:{line}") from None


def load_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, MAX_YAML_BYTES), path)


def as_form(form: type[M], data: Any, path: Path, line: int = 1, label: str = "") -> M:
    """Data from that line of a file, as a `form`. Raises InputError if it does not fit."""
    holder = [data]
    return validate(form, Document(path, holder, {id(holder): {0: line}}), 0, label=label)


def read_form(form: type[M], path: Path) -> M:
    return as_form(form, load_yaml(path), path)
