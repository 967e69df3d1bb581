"""Expectations about tool calls: `calls` and `never_calls`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from everyrun.grading.matchers import Matcher, as_written, has_matcher, matches
from everyrun.grading.matching import assign, canonical
from everyrun.records import (
    REPORTED_ID,
    Check,
    Evidence,
    Grader,
    Ignored,
    InputError,
    Instant,
    State,
    Step,
    ToolCall,
    calls_in,
    fit_cell,
    from_cell,
)

_BOOLEAN = TypeAdapter(bool)
_UNOBSERVED = (
    "the agent did not report its own tool calls, so this cannot be checked. Have it use only the "
    "suite's tools, or report its own with conversation.record(messages)"
)
# Neither MCP nor a reported history marks a call that was turned away, except by these words: ours,
# the MCP SDKs' and the agent frameworks'.
_REJECTION = re.compile(
    r"(?is).{0,200}?(?:invalid (?:arguments|params|json input)|-32602"
    r"|validation errors? for|input validation error|not a valid (?:json object|tool)"
    r"|there is no tool|unknown tool|error invoking tool)|.*fix the errors and try again\.$"
)


@dataclass(frozen=True, slots=True)
class Parameter:
    """One place in a tool's arguments, as the tool's JSON Schema describes it."""

    schema: Mapping[str, Any]
    definitions: Mapping[str, Any]

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Parameter":
        """The arguments as a whole."""
        return cls(parameters, parameters.get("$defs", {}))

    @property
    def types(self) -> set[str]:
        """What it takes besides null."""
        listed = (option.get("type", "any") for option in self._options)
        return {name for each in listed for name in _listed(each)} - {"null"}

    def inside(self, name: str | None) -> "Parameter":
        """One of its properties or, with None, its items."""
        others = self._get("items" if name is None else "additionalProperties")
        schema = self._get("properties", {}).get(name, others)
        return replace(self, schema=schema if isinstance(schema, dict) else {})

    def receives(self, value: Any) -> Any:
        """The value as the tool gets it: in its declared type, and with defaults filled in."""
        if isinstance(value, Matcher):
            return value.converted(self.receives)
        if isinstance(value, list):
            return list(map(self.inside(None).receives, value))
        if isinstance(value, dict):
            places = {name: self.inside(name).schema for name in self._get("properties", {})}
            defaults = {name: s["default"] for name, s in places.items() if "default" in s}
            return {name: self.inside(name).receives(v) for name, v in (defaults | value).items()}
        if self.types == {"boolean"}:
            return _as(bool, value)
        if self.types in ({"integer"}, {"number"}, {"integer", "number"}, {"number", "string"}):
            return _as(float, value)
        return Instant.read(value) if self._get("format") == "date-time" else value

    def verify(self, value: Any) -> None:
        """Refuse a near miss of one of its choices, which no call would ever match."""
        if isinstance(value, Matcher):
            value.converted(lambda operand: self.verify(operand) or operand)  # type: ignore[func-returns-value]
        if isinstance(value, dict):
            for name, item in value.items():
                self.inside(name).verify(item)
        for item in value if isinstance(value, list) else ():
            self.inside(None).verify(item)
        choices = {str(choice).casefold(): choice for choice in self._get("enum", ())}
        if isinstance(value, str) and value not in self._get("enum", ()):
            for near in get_close_matches(value.casefold(), choices, n=1, cutoff=0.85):
                raise InputError(
                    f'the tool does not take "{value}". Did you mean "{choices[near]}"?'
                )

    @property
    def _options(self) -> list[Mapping[str, Any]]:
        options = [
            each for each in self.schema.get("anyOf", [self.schema]) if isinstance(each, dict)
        ]
        named = (self.definitions.get(o.get("$ref", "").rpartition("/")[2], o) for o in options)
        return [each for each in named if isinstance(each, dict) and each.get("type") != "null"]

    def _get(self, keyword: str, default: Any = None) -> Any:
        options = self._options
        return options[0].get(keyword, default) if len(options) == 1 else default


@dataclass(frozen=True, slots=True)
class _CallGrader(Grader):
    """The base of graders that compare tool calls with patterns."""

    calls: Sequence[ToolCall]
    tools: Mapping[str, Parameter] = field(default_factory=dict)
    """The suite's tools. Any other is the agent's own, or a request to a service."""
    services: Sequence[str] = ()

    async def prepare(self, start: State, ignored: Ignored) -> Self:
        tools = {tool.name: Parameter.of(tool.parameters) for tool in start.tools}
        for call in self.calls:
            if call.name in tools:
                tools[call.name].verify(call.arguments)
            else:
                _verify_name(call.name, start.services)
        return replace(self, tools=tools, services=tuple(start.services))

    def _received(self, pattern: ToolCall, call: ToolCall) -> Iterator[tuple[Any, Any]]:
        """Each argument that the pattern fixes: what it asks for, and what the tool got."""
        tool = self.tools.get(pattern.name) or Parameter.of({})
        wanted, given = tool.receives(pattern.arguments), tool.receives(call.arguments)
        return ((wanted[each], given.get(each, ...)) for each in pattern.arguments)

    def _is_request(self, pattern: ToolCall) -> bool:
        """Requests to a service are seen whatever the agent reports."""
        return pattern.name.partition(" ")[0] in self.services


@dataclass(frozen=True, slots=True)
class Calls(_CallGrader):
    """`calls`: each was made, by a call of its own that the tool accepted."""

    name = "calls"

    async def grade(self, evidence: Evidence) -> Check:
        made = list(_accepted(evidence.trial.steps))
        fitting = {
            index: [number for number, call in enumerate(made) if self._fits(wanted, call)]
            for index, wanted in enumerate(self.calls)
        }
        found = assign(fitting)
        if (index := next((each for each in fitting if each not in found), None)) is None:
            return Check(self.name, True)
        wanted, trial = self.calls[index], evidence.trial
        written = replace(wanted, arguments=as_written(wanted.arguments))
        shown = written if wanted.arguments else wanted.name
        if not trial.calls_observed and not self._is_request(wanted):
            return Check(self.name, None, _UNOBSERVED)
        if fitting[index]:
            return Check(self.name, False, f"called {shown} too few times")
        if any(self._fits(wanted, call) for call in calls_in(trial.steps)):
            return Check(self.name, False, f"the call {shown} was rejected, and never ran")
        return Check(self.name, False, f"never called {shown}")

    def _fits(self, wanted: ToolCall, call: ToolCall) -> bool:
        as_text = wanted.name not in self.tools  # A form or a query string has only text.
        pairs = self._received(wanted, call) if call.name == wanted.name else None
        return pairs is not None and all(_same(*pair, as_text) for pair in pairs)


@dataclass(frozen=True, slots=True)
class NeverCalls(_CallGrader):
    """`never_calls`: none was attempted, in any spelling, whether or not it ran."""

    name = "never_calls"
    is_prohibition = True

    async def grade(self, evidence: Evidence) -> Check:
        for call in calls_in(evidence.trial.steps):
            if self.forbids(call):
                return Check(self.name, False, f"called {call}")
        if not all(self._is_observed(forbidden, evidence) for forbidden in self.calls):
            return Check(self.name, None, _UNOBSERVED)
        return Check(self.name, True)

    def forbids(self, call: ToolCall) -> bool:
        names = {call.name} if call.name in self.tools else {call.name, _without_server(call.name)}
        return any(
            all(_may_be(*pair) for pair in self._received(forbidden, call))
            for forbidden in self.calls
            if forbidden.name in names
        )

    def _is_observed(self, pattern: ToolCall, evidence: Evidence) -> bool:
        """Whether such a call would be among the steps, had the agent made it."""
        trial = evidence.trial
        if self._is_request(pattern):
            return True
        # Rows that no call accounts for were written by a tool of the agent's own.
        unexplained = (step.changes for step in trial.steps if step.role != "tool")
        has_own_tools = any(map(evidence.ignored.compared, unexplained))
        is_ours = pattern.name in self.tools and not has_own_tools
        return trial.calls_observed and (trial.own_calls_observed or is_ours)


def _verify_name(name: str, services: Collection[str]) -> None:
    service = name.partition(" ")[0]
    if service in services and not re.fullmatch(r"\S+ [A-Z]+ /[^?*{]*", name):
        raise InputError(
            f'no request is named "{name}". Write its method and its whole path, as in '
            f'"{service} POST /refunds", and its parameters as arguments.'
        )
    if "*" in name:
        raise InputError(f'no tool is named "{name}". Globs do not work here, so list each tool.')


def _without_server(name: str) -> str:
    """A tool's name without the prefix that frameworks add, as in `mcp__shop__refund`."""
    return name if " " in name else re.split(r"__|[./:]", name)[-1]


def _accepted(steps: Sequence[Step]) -> Iterator[ToolCall]:
    """The calls that ran, including those that the tool then refused, as for a missing record."""
    results = {step.call_id: step for step in steps if step.role == "tool"}
    for call in (call for call in calls_in(steps) if call.malformed is None):
        result = results.get(call.id)
        is_reported = call.id.startswith(REPORTED_ID)  # It may lack a result, or a mark of failure.
        if result is None:
            yield from [call] if is_reported else []
        elif result.changes or not ((result.failed or is_reported) and _is_rejection(result)):
            yield call


def _is_rejection(result: Step) -> bool:
    if result.service:
        return result.text.startswith(("401", "405", "415", "422"))
    return bool(_REJECTION.match(result.text))


def _same(wanted: Any, given: Any, as_text: bool) -> bool:
    """Whether two argument values are equal. With `as_text`, "3" is 3 and "true" is true."""
    if has_matcher(wanted):
        return matches(wanted, given, partial(_same, as_text=as_text), in_json=not as_text)
    if isinstance(wanted, list) and isinstance(given, list):
        pairs = zip(wanted, given, strict=False)
        return len(wanted) == len(given) and all(_same(*pair, as_text) for pair in pairs)
    if isinstance(wanted, dict) and isinstance(given, dict):
        return wanted.keys() == given.keys() and all(
            _same(wanted[name], given[name], as_text) for name in wanted
        )
    if isinstance(wanted, dict) or isinstance(given, dict):
        return False
    if as_text and isinstance(wanted, str) != isinstance(given, str):
        text, other = (wanted, given) if isinstance(wanted, str) else (given, wanted)
        wanted, given = _as(type(other), text), other
    return canonical(wanted) == canonical(given)


def _may_be(forbidden: Any, given: Any) -> bool:
    """Whether a lenient tool would take it for that value. A mapping may hold more besides."""
    if isinstance(forbidden, Matcher):
        return matches(forbidden, given, _may_be, in_json=False)
    if isinstance(forbidden, list) and isinstance(given, list):
        return len(forbidden) == len(given) and all(map(_may_be, forbidden, given))
    if isinstance(forbidden, dict) and isinstance(given, dict) and forbidden:
        return all(_may_be(item, given.get(name, ...)) for name, item in forbidden.items())
    one, other = (int(each) if isinstance(each, bool) else each for each in (forbidden, given))
    return _same(forbidden, given, as_text=True) or _same(one, other, as_text=True)


def _as(kind: type, value: Any) -> Any:
    """The value as a boolean or a number, if it spells one."""
    if kind is bool:
        with suppress(ValidationError):
            return _BOOLEAN.validate_python(value)
    elif kind in (int, float) and isinstance(value, str | bool):
        number = fit_cell(value.strip() if isinstance(value, str) else value, "number")
        return value if isinstance(number, str) else from_cell(number)
    return value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
