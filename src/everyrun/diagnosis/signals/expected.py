"""Compares a trial's calls with those that its log says were expected."""

import json
from collections.abc import Iterator
from typing import Any

from everyrun.diagnosis.results import Category, Finding
from everyrun.diagnosis.search import excerpt, is_prose
from everyrun.diagnosis.signals.state import PROOF, closing_step
from everyrun.diagnosis.trial_view import Action, TrialView
from everyrun.records import ToolCall, first_few

_FIRST_WRONG, _LATER_WRONG = 0.95, 0.6

_Difference = tuple[str, Any, Any]
"""Where in the arguments, the value there, and the expected one."""


def expected(view: TrialView) -> Iterator[Finding]:
    """Find the wrong writes, then the missing ones, then what was left unsaid.

    Look-ups are free, and so is the order of writes.
    """
    if view.expected_calls is not None:
        yield from _compare_writes(view, view.expected_calls)
    if view.unsaid and (step := closing_step(view)):
        evidence = f"the agent was expected to say {excerpt(', '.join(view.unsaid))}, and never did"
        cause = "something was left unsaid"
        yield Finding(step, "expected", Category.ADHERENCE, 0.5, cause, evidence, "error")


def _compare_writes(view: TrialView, calls: list[ToolCall]) -> Iterator[Finding]:
    wanted = [call for call in calls if not view.profile.is_read(call.name)]
    names = {call.name for call in wanted}
    writes = [action for action in view.actions if action.writes or action.name in names]
    missing, right, wrong = list(wanted), [], []
    for action in (action for action in writes if action.worked):
        if call := next((call for call in missing if _is_same(action.call, call)), None):
            missing.remove(call)
            right.append(action)
        else:
            wrong.append(action)
    # A write that a right one replaced may have left nothing behind, so the others come first.
    wrong.sort(key=lambda action: _was_replaced(action, right))
    spoiled = False
    for action in wrong:
        instead = _nearest(action.call, missing)
        if view.other_writes_allowed and not instead:
            continue
        replaced = _was_replaced(action, right)
        weight = _LATER_WRONG if spoiled or (replaced and missing) else _FIRST_WRONG
        spoiled |= weight == _FIRST_WRONG
        yield _wrong_write(action, instead, wanted, weight)
        if instead:
            missing.remove(instead)
    # An expected call may be one that is meant to be refused, so making it proves nothing.
    refused = [action for action in writes if action.failed]
    untried = [call for call in missing if not any(_is_same(a.call, call) for a in refused)]
    for call in (untried or missing)[:1]:
        weight = PROOF if untried and not spoiled else _LATER_WRONG
        yield from _missing_write(view, call, refused, weight)


def _differences(value: Any, wanted: Any, path: str = "") -> Iterator[_Difference]:
    """Where a value is not as expected. Further keys, free text and a set's order do not count."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        for key, item in wanted.items():
            yield from _differences(value.get(key), item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and isinstance(wanted, list) and len(value) == len(wanted):
        if sorted(map(repr, value)) != sorted(map(repr, wanted)) or _has_objects(wanted):
            for index, pair in enumerate(zip(value, wanted, strict=True)):
                yield from _differences(*pair, f"{path}[{index}]")
    elif value != wanted and not all(is_prose(each) for each in (value, wanted)):
        yield path, value, wanted


def _has_objects(items: list[Any]) -> bool:
    return any(isinstance(item, dict | list) for item in items)


def _is_same(call: ToolCall, wanted: ToolCall) -> bool:
    return call.name == wanted.name and not any(_differences(call.arguments, wanted.arguments))


def _same_target(call: ToolCall, other: ToolCall) -> bool:
    """Whether both call one tool on one record, which the other's first argument usually names."""
    first = list(other.arguments.items())[:1]
    return call.name == other.name and all(call.arguments.get(key) == value for key, value in first)


def _was_replaced(action: Action, right: list[Action]) -> bool:
    return any(each.step > action.step and _same_target(action.call, each.call) for each in right)


def _nearest(call: ToolCall, missing: list[ToolCall]) -> ToolCall | None:
    """The expected call that this one stands in for: of the same tool, and least unlike it."""

    def distance(other: ToolCall) -> tuple[bool, int]:
        unlike = len(list(_differences(call.arguments, other.arguments)))
        return not _same_target(call, other), unlike

    return min((other for other in missing if other.name == call.name), key=distance, default=None)


def _unlike(call: ToolCall, wanted: ToolCall) -> str:
    def shown(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False)
        return text if len(text) <= 160 else f"{text[:160]}…"

    def line(difference: _Difference) -> str:
        path, got, right = difference
        return f"{path}: expected {shown(right)}, got {shown(got)}"

    return first_few(list(_differences(call.arguments, wanted.arguments)), 3, line, "; ")


def _wrong_write(
    action: Action, instead: ToolCall | None, wanted: list[ToolCall], weight: float
) -> Finding:
    if instead:
        cause = f"{action.name} with other arguments than expected"
        evidence = f"{action.name} has {_unlike(action.call, instead)}"
    else:
        cause = f"{action.name} was not expected"
        others = ", ".join(dict.fromkeys(call.name for call in wanted))
        expects = f"only {others}" if others else "no write"
        if any(call.name == action.name for call in wanted):
            expects = f"no further {action.name}"
        evidence = f"calls {excerpt(str(action.call))}, and the log expects {expects}"
    category, related = Category.MISALIGNMENT, action.result_steps
    return Finding(action.step, "expected", category, weight, cause, evidence, "error", related)


def _missing_write(
    view: TrialView, call: ToolCall, refused: list[Action], weight: float
) -> Iterator[Finding]:
    """Blames the first refused attempt at that write, or else the agent's closing words."""
    if action := next((each for each in refused if _same_target(each.call, call)), None):
        unlike = _unlike(action.call, call) or "its arguments are as expected"
        cause = f"{call.name} was refused"
        evidence = f"{call.name} answered {excerpt(action.result)}; {unlike}"
        category, related = Category.INVOCATION, action.result_steps
        yield Finding(action.step, "expected", category, weight, cause, evidence, "error", related)
    elif step := closing_step(view):
        cause = f"{call.name} was left out"
        evidence = f"the agent stops here, and the log expects {excerpt(str(call), width=240)}"
        yield Finding(step, "expected", Category.ADHERENCE, weight, cause, evidence, "error")
