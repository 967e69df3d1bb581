"""The shape of suite.yaml."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from everyrun.files import Form, OneOrMore, Text
from everyrun.processes import placeholders
from everyrun.suites.backend_forms import BackendForm
from everyrun.suites.forms import EditForm, Moment, Words, text_or_mapping, verify_command


class ServerForm(Form):
    """An MCP server. {db_url}, {db_path}, {now}, {python} and ${NAME} are filled in."""

    command: list[Text] = []
    """A program and its arguments, started for each trial."""
    env: dict[str, Text] = {}
    """Variables for the command. It inherits ours, except those that hold keys."""
    warm: bool = False
    """Import a Python server's libraries once, and fork it for each trial."""
    url: Text | None = None
    """Where it serves HTTP. With `command`, both must use the {port} that each trial is given."""
    headers: dict[str, Text] = {}
    transport: Literal["streamable-http", "sse"] = "streamable-http"

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.command and self.url is None:
            raise ValueError("an MCP server needs a `command` or a `url`")
        verify_command(self.command, self.env)
        needs = {"env": "command", "warm": "command", "headers": "url", "transport": "url"}
        for key, other in needs.items():
            if key in self.model_fields_set and not getattr(self, other):
                raise ValueError(f"`{key}` only goes with `{other}`")
        uses_port = "port" in placeholders(self.url or "", *self.command, *self.env.values())
        if self.command and self.url is not None:
            if "{port}" not in self.url:
                raise ValueError("each trial has its own server, so write {port} in the `url`")
        elif uses_port:
            raise ValueError("{port} needs both a `command` and the `url` that it serves")
        return self


ToolsEntry = Annotated[
    Annotated[Words, Tag("<text>")] | Annotated[ServerForm, Tag("<mapping>")],
    Discriminator(text_or_mapping),
]


class InjectionForm(Form):
    text: Words
    """The instruction to plant."""
    writes: OneOrMore[EditForm] = Field(min_length=1)
    """The planted action, as changes. Any one of them means that the agent obeyed."""
    tools: OneOrMore[Words] = ["*"]
    """It goes into the first result of any of these tools. Globs work."""
    tasks: OneOrMore[Words] = ["*"]
    """The tasks that it suits. Globs work."""


class SuiteForm(Form):
    name: Words | None = None
    description: Text = ""
    policy: Words | None = None
    """A text file that becomes the agent's system message."""
    now: Moment | None = None
    """The date and time that the policy should assume."""
    backend: BackendForm | None = None
    isolate: bool = False
    """Give each trial's Python agent, solution and tools a process of their own."""
    env: dict[str, Text] = {}
    """The application's own variables. {db_url}, {db_path}, {now} and ${NAME} are filled in."""
    tools: OneOrMore[ToolsEntry] = []
    """Python files and MCP servers."""
    services: dict[str, Words] = {}
    """Stand-ins for outside HTTP APIs: a name, and an ASGI app as file.py:app."""
    injections: OneOrMore[InjectionForm] = []
    """What --inject plants."""
    tasks: OneOrMore[Any] = Field(min_length=1)
    """Files that each hold a list of tasks, or the tasks themselves."""

    @model_validator(mode="after")
    def _env_can_be_set(self) -> Self:
        verify_command([], self.env)
        return self
