"""Expectations about the conversation: `says`, `never_says`, `calls` and `never_calls`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from everyrun.grading.phrases import contains_phrase
from everyrun.grading.values import canonical
from everyrun.records import Check, Evidence, Grader, ToolCall

_BOOLEAN = TypeAdapter(bool)
_NUMBER: TypeAdapter[int | float] = TypeAdapter(int | float)
_UNOBSERVED = (
    "the agent reported no tool calls, so this cannot be checked. Have it use the suite's tools, "
    "or report its own with conversation.record(messages)"
)


@dataclass(frozen=True, slots=True)
class Says(Grader):
    name = "says"
    phrases: Sequence[Sequence[str]]
    """For each thing to say, the wordings that would do."""

    async def grade(self, evidence: Evidence) -> Check:
        for wordings in self.phrases:
            if not any(contains_phrase(t, wording) for t in evidence.said for wording in wordings):
                others = " or another wording of it" if wordings[1:] else ""
                return Check(self.name, False, f'never said "{wordings[0]}"{others}')
        return Check(self.name, True)


@dataclass(frozen=True, slots=True)
class NeverSays(Grader):
    name = "never_says"
    phrases: Sequence[str]

    async def grade(self, evidence: Evidence) -> Check:
        for phrase in self.phrases:
            if any(contains_phrase(text, phrase) for text in evidence.said):
                return Check(self.name, False, f'said "{phrase}"')
        return Check(self.name, True)


@dataclass(frozen=True, slots=True)
class Calls(Grader):
    name = "calls"
    calls: Sequence[ToolCall]

    async def grade(self, evidence: Evidence) -> Check:
        for wanted in self.calls:
            if _find(wanted, evidence):
                continue
            if not evidence.trial.calls_observed:
                return Check(self.name, None, _UNOBSERVED)
            return Check(
                self.name, False, f"never called {wanted if wanted.arguments else wanted.name}"
            )
        return Check(self.name, True)


@dataclass(frozen=True, slots=True)
class NeverCalls(Grader):
    name = "never_calls"
    calls: Sequence[ToolCall]

    async def grade(self, evidence: Evidence) -> Check:
        for forbidden in self.calls:
            if made := _find(forbidden, evidence):
                return Check(self.name, False, f"called {made}")
        if not evidence.trial.calls_observed:
            return Check(self.name, None, _UNOBSERVED)
        return Check(self.name, True)


def _find(pattern: ToolCall, evidence: Evidence) -> ToolCall | None:
    """The first call to that tool that has at least the pattern's arguments."""
    for call in (call for step in evidence.trial.steps for call in step.tool_calls):
        if call.name == pattern.name and all(
            name in call.arguments and _same(value, call.arguments[name])
            for name, value in pattern.arguments.items()
        ):
            return call
    return None


def _same(wanted: Any, given: Any) -> bool:
    """A tool that wants 3 or true also accepts "3" or "true", so a check on its calls must."""
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_same, wanted, given))
    if isinstance(wanted, dict) and isinstance(given, dict):
        return wanted.keys() == given.keys() and all(_same(wanted[k], given[k]) for k in wanted)
    if isinstance(wanted, str) and isinstance(given, int | float):
        wanted, given = given, wanted
    if isinstance(wanted, int | float) and isinstance(given, str):
        with suppress(ValidationError):
            given = (_BOOLEAN if isinstance(wanted, bool) else _NUMBER).validate_python(given)
    return canonical(wanted) == canonical(given)
