"""Where a trial left the path of the trials of its task that passed."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everyrun.diagnosis.patterns import excerpt
from everyrun.diagnosis.reading import Action, Reading, leaves
from everyrun.diagnosis.results import Category, Finding, Parting
from everyrun.records import ToolCall, Trial

_PROSE_WORDS = 5


def signature(call: ToolCall) -> str:
    """A call without its free text, which no two trials word alike."""
    values = [
        (name, float(value) if type(value) is int and abs(value) < 2**53 else value)
        for name, value in leaves(call.arguments)
        if not (isinstance(value, str) and value.count(" ") >= _PROSE_WORDS)
    ]
    return f"{call.name}{sorted(values, key=lambda pair: pair[0])}{call.malformed or ''}"


class Path(NamedTuple):
    """What a passing trial did."""

    number: int
    writes: Counter[str]
    calls: dict[str, Action]


def path_of(number: int, reading: Reading) -> Path:
    signed = [(signature(action.call), action) for action in reading.actions]
    writes = Counter(sign for sign, action in signed if action.writes and action.worked)
    return Path(number, writes, dict(signed))


def contrast(reading: Reading, passed: Sequence[Path]) -> Iterator[Finding]:
    """Compares writes with those of the nearest passing trial. The order of look-ups is free."""
    if not passed:
        return
    mine = path_of(-1, reading)
    nearest = max(passed, key=lambda path: (path.writes & mine.writes).total())
    missing = [nearest.calls[sign] for sign in nearest.writes - mine.writes]
    made: Counter[str] = Counter()
    for action in (action for action in reading.actions if action.writes):
        sign = signature(action.call)
        made[sign] += action.worked
        if made[sign] > max(path.writes[sign] for path in passed) or (
            action.failed and any(action.name == other.name for other in missing)
        ):
            yield _strayed(action, missing, nearest.number, made[sign] > 1)
            return
    if missing and reading.replies:
        yield _left_out(reading, missing[0], nearest)
    elif not missing:
        yield from _never_looked(reading, mine, passed)


def _strayed(action: Action, missing: list[Action], number: int, again: bool) -> Finding:
    instead = next((other for other in missing if other.name == action.name), None)
    if instead:
        cause = f"{action.name} with other arguments than in passing trials"
        evidence = f"{_difference(action.call, instead.call)} in trial {number}, which passed"
    else:
        cause = f"{action.name} that passing trials do not make"
        evidence = f"no passing trial calls {excerpt(str(action.call))}{' again' if again else ''}"
    return Finding(action.step, "contrast", Category.MISALIGNMENT, 0.7, cause, evidence)


def _left_out(reading: Reading, action: Action, path: Path) -> Finding:
    """Blames the reply that came where the passing trial went on to make the write."""
    earlier = {sign for sign, other in path.calls.items() if other.step < action.step}
    shared = max((a.step for a in reading.actions if signature(a.call) in earlier), default=0)
    step = next((n for n in reading.replies if n > shared and n >= action.step), None)
    return Finding(
        step or reading.replies[-1],
        "contrast",
        Category.MISALIGNMENT,
        0.6,
        f"{action.name} was left out",
        f"trial {path.number}, which passed, calls {excerpt(str(action.call))}; this does not",
    )


def _never_looked(reading: Reading, mine: Path, passed: Sequence[Path]) -> Iterator[Finding]:
    usual = [sign for sign in passed[0].calls if all(sign in path.calls for path in passed)]
    skipped = next((sign for sign in usual if sign not in mine.calls), None)
    if skipped and reading.replies:
        yield _left_out(reading, passed[0].calls[skipped], passed[0])


def _difference(call: ToolCall, other: ToolCall) -> str:
    for name in call.arguments | other.arguments:
        mine, theirs = call.arguments.get(name), other.arguments.get(name)
        if signature(ToolCall("", {name: mine})) != signature(ToolCall("", {name: theirs})):
            here, there = (json.dumps(v, ensure_ascii=False)[:100] for v in (mine, theirs))
            return f"{call.name} has {name}={here} here, and {there}"
    return f"{call.name} fails here, and works"


def where_they_part(trial: Trial, other: Trial) -> Parting | None:
    """The first tool call that differs; failing that, the first message that does, or None."""
    mine, theirs = (
        [(n, call) for n, step in enumerate(each.steps, 1) for call in step.tool_calls]
        for each in (trial, other)
    )
    for (step, call), (other_step, other_call) in zip(mine, theirs, strict=False):
        if call.name != other_call.name:
            words = f"{call.name} is called here, and {other_call.name}"
        elif signature(call) != signature(other_call):
            words = _difference(call, other_call)
        else:
            continue
        return Parting(step, other_step, f"{words} in the other trial")
    if len(mine) > len(theirs):
        step, call = mine[len(theirs)]
        return Parting(step, _went_on(other, theirs, step), f"only this trial calls {call.name}")
    if len(theirs) > len(mine):
        step, call = theirs[len(mine)]
        return Parting(_went_on(trial, mine, step), step, f"only the other trial calls {call.name}")
    for number, (a, b) in enumerate(zip(trial.steps, other.steps, strict=False), 1):
        if (a.role, a.text) != (b.role, b.text):
            return Parting(number, number, "the calls are the same, and the words differ from here")
    if len(trial.steps) != len(other.steps) and (end := min(len(trial.steps), len(other.steps))):
        return Parting(end, end, "one trial ends here, and the other goes on")
    return None


def _went_on(trial: Trial, calls: list[tuple[int, ToolCall]], near: int) -> int:
    """The agent's step that stands where the other trial made one more call."""
    start = max(near, calls[-1][0] + 1 if calls else 1)
    later = range(start, len(trial.steps) + 1)
    return next((n for n in later if trial.steps[n - 1].role == "assistant"), len(trial.steps))
