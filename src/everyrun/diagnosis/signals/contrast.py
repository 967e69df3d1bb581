"""Compares a trial's tool calls with those of other trials of its task."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everyrun.diagnosis.results import Category, Finding
from everyrun.diagnosis.search import excerpt, is_prose
from everyrun.diagnosis.trial_view import Action, TrialView
from everyrun.records import ToolCall
from everyrun.records.json_paths import leaves


def signature(call: ToolCall) -> str:
    """A call without its free text, which no two trials word alike."""
    values = [
        (name, float(value) if type(value) is int and abs(value) < 2**53 else value)
        for name, value in leaves(call.arguments)
        if not is_prose(value)
    ]
    return f"{call.name}{sorted(values, key=lambda pair: pair[0])}{call.malformed or ''}"


class TrialCalls(NamedTuple):
    """The calls that one trial made, by signature."""

    number: int
    writes: Counter[str]
    calls: dict[str, Action]


def calls_of(number: int, view: TrialView) -> TrialCalls:
    signed = [(signature(action.call), action) for action in view.actions]
    writes = Counter(sign for sign, action in signed if action.writes and action.worked)
    return TrialCalls(number, writes, dict(signed))


def contrast(view: TrialView, passed: Sequence[TrialCalls]) -> Iterator[Finding]:
    """Compares writes with those of the nearest passing trial. The order of look-ups is free."""
    if not passed:
        return
    mine = calls_of(-1, view)
    nearest = max(passed, key=lambda passing: (passing.writes & mine.writes).total())
    missing = [nearest.calls[sign] for sign in nearest.writes - mine.writes]
    made: Counter[str] = Counter()
    for action in (action for action in view.actions if action.writes):
        sign = signature(action.call)
        made[sign] += action.worked
        if made[sign] > max(passing.writes[sign] for passing in passed) or (
            action.failed and any(action.name == other.name for other in missing)
        ):
            yield _unexpected_write(action, missing, nearest.number, made[sign] > 1)
            return
    if missing and view.replies:
        yield _missing_call(view, missing[0], nearest)
    elif not missing:
        yield from _missing_lookup(view, mine, passed)


def _unexpected_write(action: Action, missing: list[Action], number: int, again: bool) -> Finding:
    instead = next((other for other in missing if other.name == action.name), None)
    if instead:
        cause = f"{action.name} with other arguments than in passing trials"
        evidence = f"{_difference(action.call, instead.call)} in trial {number}, which passed"
    else:
        cause = f"{action.name} that passing trials do not make"
        evidence = f"no passing trial calls {excerpt(str(action.call))}{' again' if again else ''}"
    return Finding(action.step, "contrast", Category.MISALIGNMENT, 0.7, cause, evidence)


def _missing_call(view: TrialView, action: Action, passing: TrialCalls) -> Finding:
    """Blames the reply that came where the passing trial went on to make the write."""
    earlier = {sign for sign, other in passing.calls.items() if other.step < action.step}
    shared = max((a.step for a in view.actions if signature(a.call) in earlier), default=0)
    step = next((n for n in view.replies if n > shared and n >= action.step), None)
    at = step or view.replies[-1]
    cause = f"{action.name} was left out"
    evidence = (
        f"trial {passing.number}, which passed, calls {excerpt(str(action.call))}; this does not"
    )
    return Finding(at, "contrast", Category.MISALIGNMENT, 0.6, cause, evidence)


def _missing_lookup(
    view: TrialView, mine: TrialCalls, passed: Sequence[TrialCalls]
) -> Iterator[Finding]:
    usual = [sign for sign in passed[0].calls if all(sign in passing.calls for passing in passed)]
    skipped = next((sign for sign in usual if sign not in mine.calls), None)
    if skipped and view.replies:
        yield _missing_call(view, passed[0].calls[skipped], passed[0])


def _difference(call: ToolCall, other: ToolCall) -> str:
    for name in call.arguments | other.arguments:
        mine, theirs = call.arguments.get(name), other.arguments.get(name)
        if signature(ToolCall("", {name: mine})) != signature(ToolCall("", {name: theirs})):
            here, there = (json.dumps(v, ensure_ascii=False)[:100] for v in (mine, theirs))
            return f"{call.name} has {name}={here} here, and {there}"
    return f"{call.name} fails here, and works"
