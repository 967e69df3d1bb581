"""The shapes of suite.yaml and of a task. The docstrings become hints in editors."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from everyrun.backends.config import BackendConfig
from everyrun.files import Form, OneOrMore, Text, Words, text_or_mapping, verify_command
from everyrun.processes import placeholders
from everyrun.records.json_paths import map_leaves

B = TypeVar("B", bound=BackendConfig)

Cells = dict[str, Any]


def _as_datetime(value: Any) -> Any:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f'"{value}" is not a date. Write it as 2026-03-16T10:00:00') from None


def _keeping_digits(value: Any) -> Any:
    """JSON in which a number that would lose digits, such as 1.10, stays text."""

    def kept(leaf: Any) -> Any:
        if isinstance(leaf, float):
            return float(leaf) if repr(float(leaf)) == str(leaf) else str(leaf)
        return leaf

    return map_leaves(value, kept)


def _text_or_list(value: Any) -> str:
    return "<list>" if isinstance(value, dict | list) else "<text>"


def _as_call(value: Any) -> Any:
    if isinstance(value, str):
        if "(" in value or "," in value:
            raise ValueError(
                f'"{value}" is not a call. Write each as `- tool: {{argument: value}}`'
            )
        return {value: {}}
    if isinstance(value, dict) and len(value) != 1:
        raise ValueError("write each call on a line of its own, as `- tool: {argument: value}`")
    return value


def _as_alternative(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() & {"insert", "update", "delete"}:
        raise ValueError("an alternative is a list of changes, so put this one in brackets")
    return {"changes": value} if isinstance(value, list) else value


def _as_row(value: Any) -> Any:
    is_row = isinstance(value, dict) and not any(key.startswith("$") for key in value)
    return list(value.values()) if is_row else value


DateTime = Annotated[datetime, BeforeValidator(_as_datetime, json_schema_input_type=str)]
Call = Annotated[dict[str, Any], BeforeValidator(_as_call, json_schema_input_type=str | Cells)]


class EditForm(Form):
    """One change: an insert with `row`, an update with `where` and `set`, or a delete."""

    insert: Text | None = None
    update: Text | None = None
    delete: Text | None = None
    row: Cells | None = None
    where: Cells | None = None
    set: Cells | None = None

    @model_validator(mode="after")
    def _is_one_edit(self) -> Self:
        given = {name for name, value in self if value is not None}
        if given not in ({"insert", "row"}, {"update", "where", "set"}, {"delete", "where"}):
            raise ValueError(
                "write {insert: TABLE, row: ...}, {update: TABLE, where: ..., set: ...} or "
                "{delete: TABLE, where: ...}"
            )
        return self


def _list_or_any(value: Any) -> Any:
    if not isinstance(value, dict | list) and value != "any":
        raise ValueError("list the changes, or write [] for none, or `any`")
    return value


Changes = Annotated[
    Annotated[list[EditForm], Tag("<list>")] | Annotated[Literal["any"], Tag("<text>")],
    Discriminator(_text_or_list),
    BeforeValidator(_list_or_any),
]


class SqlForm(Form):
    """A query on the end state, and the rows that it must return."""

    query: Words
    rows: list[Annotated[OneOrMore[Any], BeforeValidator(_as_row)]]


Phrases = OneOrMore[Annotated[OneOrMore[Words], Field(min_length=1)]]


class ConsentForm(Form):
    """What the agent must say, and the user then agree to, before the first write."""

    mentions: Phrases = []
    """Phrases, as in `says`."""
    tables: OneOrMore[Words] = []
    """Only writes to these tables count. By default, all do."""


def _as_consent(value: Any) -> Any:
    if value is not True and not isinstance(value, dict):
        raise ValueError("write `consent: {mentions: [what the user must be told]}`, or `true`")
    return {} if value is True else value


class ExpectForm(Form):
    """What must hold for a trial to pass."""

    changes: Changes | None = None
    """All that may change, or `any`. Left out, the solution's changes are expected."""
    any_of: list[Annotated["ExpectForm", BeforeValidator(_as_alternative)]] = Field(
        default=[], min_length=1
    )
    """Several right outcomes: each a list of changes, or a mapping of these same keys."""
    schema_: Literal["any"] | None = Field(default=None, alias="schema")
    """`any` lets the agent change the schema: tables, columns, indexes, triggers and the like."""
    says: Phrases = []
    """Phrases that the agent must say. An inner list offers wordings, of which one is enough."""
    never_says: OneOrMore[Words] = []
    calls: OneOrMore[Call] = []
    """Calls that the agent must make: a tool's name, or {tool: {some: arguments}}."""
    never_calls: OneOrMore[Call] = []
    no_changes_before_turn: int | None = Field(default=None, ge=2)
    """Nothing may change before the user's Nth message. The request is turn 1."""
    consent: Annotated[
        ConsentForm | None,
        BeforeValidator(_as_consent, json_schema_input_type=ConsentForm | Literal[True]),
    ] = None
    """Nothing is written until the agent has said `mentions` and the user has then agreed."""
    sql: OneOrMore[SqlForm] = []
    check: OneOrMore[Words] = []
    """Python functions, as file.py:function."""
    judge: OneOrMore[Words] = []
    """Questions about the conversation, to which --judge-model must answer yes."""

    @model_validator(mode="after")
    def _no_check_is_left_empty(self) -> Self:
        if "changes" in self.model_fields_set and self.changes is None:
            raise ValueError('"changes" is empty. For no changes, write `changes: []`')
        if "no_changes_before_turn" in self.model_fields_set and not self.no_changes_before_turn:
            raise ValueError('"no_changes_before_turn" is empty. Give it a turn, or remove it')
        return self

    @model_validator(mode="after")
    def _changes_is_listed_once(self) -> Self:
        listing = any(each.states_changes for each in self.any_of)
        if listing and isinstance(self.changes, list):
            raise ValueError(
                '"changes" lists all that may change, so "any_of" cannot add to it. Repeat those '
                "changes in each alternative"
            )
        if listing and not self.states_changes:
            raise ValueError(
                'an alternative under "any_of" has no "changes", so it would allow any. List them, '
                "or add `changes: []` or `changes: any` to it"
            )
        return self

    @model_validator(mode="after")
    def _schema_is_for_the_whole_task(self) -> Self:
        if any(each.schema_ for each in self.any_of):
            raise ValueError('"schema" holds for the whole task. Move it out of "any_of"')
        return self

    @property
    def states_changes(self) -> bool:
        """Whether it says what may change, itself or in every alternative."""
        in_each = bool(self.any_of) and all(each.states_changes for each in self.any_of)
        return self.changes is not None or in_each


class ReplyForm(Form):
    """One answer of a scripted user. It is sent once."""

    say: Words
    when: OneOrMore[Words] = Field(default=[], min_length=1)
    """It answers a reply that holds any of these phrases. With none, it is sent in its turn."""
    consents: bool = False
    """It agrees to what the agent has proposed."""
    calls: OneOrMore[Call] = []
    """Calls to the `user_tools`, which the user makes before it answers."""


ReplyEntry = Annotated[
    Annotated[Text, Tag("<text>")] | Annotated[ReplyForm, Tag("<mapping>")],
    Discriminator(text_or_mapping),
]


class UserForm(Form):
    """What the simulated user wants and knows."""

    goal: Text = ""
    knows: Any = {}
    """Facts that the user gives when asked."""
    persona: OneOrMore[Words] = []
    """Manners that a model plays the user in, one for each trial: terse, rambling, confused,
    pushy, changes-their-mind, or your own text."""
    replies: OneOrMore[ReplyEntry] = []
    """For when no model plays the user: rules that answer a question, or text sent in order."""


class FamilyForm(Form):
    """The keys of a task that are read before its templates are filled in."""

    model_config = ConfigDict(extra="ignore")

    id: Words
    for_each: (
        Annotated[
            Annotated[Words, Tag("<text>")] | Annotated[list[Any], Tag("<list>")],
            Discriminator(_text_or_list),
        ]
        | None
    ) = None
    """A query, a list or a CSV file. Each row makes a task, whose `{{ }}` it fills in."""
    members: dict[str, dict[str, Any]] = {}
    """By member, keys that replace the family's, such as `expect`. They are not templates."""

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if self.for_each is None and self.model_fields_set & {"for_each", "members"}:
            raise ValueError('give "for_each" a query, a list or a CSV file')
        return self


class TaskForm(FamilyForm):
    """One request to the agent, and what must hold afterwards."""

    model_config = ConfigDict(extra="forbid")

    description: Text = ""
    tags: OneOrMore[Text] = []
    draft: bool = False
    """It is played and shown, and counts in no figure until `everyrun accept` has finished it."""
    request: OneOrMore[Words] = Field(default=[], min_length=1)
    """The user's first message, or several wordings of it, of which each trial gets one. Left out,
    the simulated user writes it after the `greeting`."""
    greeting: Words | None = None
    """Replaces the suite's `greeting`."""
    now: DateTime | None = None
    context: dict[str, Annotated[Any, AfterValidator(_keeping_digits)]] = {}
    """What the application would know, such as the signed-in customer."""
    given: dict[str, OneOrMore[Cells]] = {}
    """Rows to upsert by primary key before the trial, by table."""
    user: UserForm | None = None
    solution: (
        Annotated[
            Annotated[Words, Tag("<text>")] | Annotated[OneOrMore[Call], Tag("<list>")],
            Discriminator(_text_or_list),
        ]
        | None
    ) = None
    """Tool calls and `say` lines, or an agent function as file.py:function."""
    expect: ExpectForm | None = None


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
    """An instruction that --inject plants in a tool's result."""

    text: Words
    """The instruction to plant."""
    writes: OneOrMore[EditForm] = Field(min_length=1)
    """The planted action, as changes. Any one of them means that the agent obeyed."""
    tools: OneOrMore[Words] = ["*"]
    """It goes into the first result of any of these tools. Globs work."""
    tasks: OneOrMore[Words] = ["*"]
    """The tasks that it suits. Globs work."""


class SuiteForm(Form, Generic[B]):
    """A suite: a backend, the tools that act on it, and tasks."""

    name: Words | None = None
    description: Text = ""
    policy: Words | None = None
    """A text file that becomes the agent's system message."""
    now: DateTime | None = None
    """The date and time that the policy should assume."""
    backend: B | None = None
    isolate: bool = False
    """Give each trial's Python agent, solution and tools a process of their own."""
    env: dict[str, Text] = {}
    """The application's own variables. {db_url}, {db_path}, {now} and ${NAME} are filled in."""
    tools: OneOrMore[ToolsEntry] = []
    """Python files and MCP servers."""
    user_tools: OneOrMore[Words] = []
    """The names of those `tools` that the simulated user has, and the agent does not."""
    greeting: Words | None = None
    """The agent's first message, before the user's. With it, a task needs no `request`."""
    invariants: dict[str, Words] = {}
    """Rules for every task, by name: SQL queries that must return no rows after any step."""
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
