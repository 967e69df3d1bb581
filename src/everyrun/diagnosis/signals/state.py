"""Traces the checks that failed back to steps. Each step carries the rows that it changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from everyrun.diagnosis.patterns import excerpt
from everyrun.diagnosis.reading import Reading, leaves
from everyrun.diagnosis.results import Category, Finding
from everyrun.diagnosis.signals.phrases import GIVING_UP, HANDOFF, SUCCESS
from everyrun.records import Change, Check, Diff, Row, Trial

_MOST_DIFFS = 200


class _Write(NamedTuple):
    step: int
    change: Change


def state(trial: Trial, reading: Reading) -> Iterator[Finding]:
    writes = [
        _Write(reading.actor(number), change)
        for number, step in enumerate(reading.steps, 1)
        for change in step.changes
    ]
    for check in reading.failed_checks:
        if check.diffs:
            yield from _from_diffs(check.diffs[:_MOST_DIFFS], writes, trial, reading)
        elif step := _step_of(check, writes, reading):
            cause = f"the `{check.name}` check failed"
            yield Finding(step, "check", Category.ADHERENCE, 0.85, cause, check.message, "error")


def _from_diffs(
    diffs: Sequence[Diff], writes: Sequence[_Write], trial: Trial, reading: Reading
) -> Iterator[Finding]:
    blame: defaultdict[int, list[tuple[float, Diff]]] = defaultdict(list)
    missing = []
    for diff in diffs:
        authors = _narrowed(diff, _authors(diff, writes, trial.changes), reading)
        for step in authors:
            blame[step].append((1 / len(authors), diff))
        if not authors:
            missing.append(diff)
    # A wrong write spoils the ones that build on it, so the earliest sure one comes first.
    order = sorted(blame, key=lambda step: (-max(share for share, _ in blame[step]), step))
    refused = _refused_write(reading) if missing else None
    if refused and not (order and order[0] < refused):
        yield _missing(missing[0], refused, reading, 0.99)
    elif missing and (step := _last_word(reading)):
        yield _missing(missing[0], step, reading, 0.6 if order else 0.95)
    for rank, step in enumerate(order):
        diff = max(blame[step], key=lambda pair: pair[0])[1]
        yield _wrong(diff, step, trial, reading, 0.6 if rank else 0.95)


def _authors(diff: Diff, writes: Sequence[_Write], net: Sequence[Change]) -> list[_Write]:
    """The writes that made a row or a cell what it is."""
    if diff.row:
        found = [w for w in writes if w.change.table == diff.table and _is_row(w.change, diff.row)]
    else:  # A new row whose key is ignored is known only by what it holds.
        content = {diff.column: diff.actual} if diff.column else diff.actual
        ends = [
            change
            for change in net
            if change.table == diff.table and not change.before and _holds(change.after, content)
        ]
        if diff.column is None:
            ends = ends[-1:]  # Of two rows that are alike, the second is the extra one.
        found = [w for w in writes if any(_same_row(w.change, end) for end in ends)]
    if diff.column is None:
        return [w for w in found if w.change.operation != "update"] or found
    return [w for w in found if not w.change.before or diff.column in w.change.changed_columns]


def _is_row(change: Change, label: Row) -> bool:
    return _holds(change.before, label) or _holds(change.after, label)


def _same_row(change: Change, end: Change) -> bool:
    same = change.key == end.key if end.key else change.after == end.after
    return change.table == end.table and same


def _holds(row: Row | None, cells: Row | None) -> bool:
    return row is not None and cells is not None and cells.items() <= row.items()


def _narrowed(diff: Diff, authors: Sequence[_Write], reading: Reading) -> list[int]:
    """Of several writes to one cell, those that fit the best explanation that any of them fits."""
    column = diff.column or ""

    def cell(row: Row | None) -> Any:
        return (row or {}).get(column)

    def repeats(write: _Write) -> bool:
        return any(
            o.step < write.step and calls_at(o.step) == calls_at(write.step) for o in authors
        )

    def calls_at(step: int) -> list[str]:
        return [str(call) for call in reading.step(step).tool_calls]

    def spoils(write: _Write) -> bool:
        return write.change.before is not None and cell(write.change.before) == diff.expected

    def passes_it(write: _Write) -> bool:
        calls = reading.step(write.step).tool_calls
        return any(value == diff.actual for call in calls for _, value in leaves(call.arguments))

    for explains in (repeats, spoils, passes_it) if len(authors) > 1 else ():
        if fitting := list(filter(explains, authors)):
            authors = fitting
            break
    return list(dict.fromkeys(write.step for write in authors))


def _refused_write(reading: Reading) -> int | None:
    """The first write that failed, and whose tool did not then work on the same record."""
    for index, action in enumerate(reading.actions):
        if not action.failed or reading.profile.is_read(action.name):
            continue
        target = next(iter(action.call.arguments.items()), None)
        retries = (later for later in reading.actions[index + 1 :] if later.name == action.name)
        if not any(later.worked and target in later.call.arguments.items() for later in retries):
            return action.step
    return None


def _last_word(reading: Reading) -> int | None:
    """Where the agent gave up or claimed success, once it had made the last of its calls."""
    calls = [action for action in reading.actions if not HANDOFF.match(action.name)]
    closing = [number for number in reading.replies if not calls or number > calls[-1].step]
    for number in closing:
        if SUCCESS.search(said := reading.folded(number)) or GIVING_UP.search(said):
            return number
    handoffs = [action.step for action in reading.actions if HANDOFF.match(action.name)]
    last = reading.before(len(reading.steps) + 1, "assistant") or len(reading.steps)
    return next(iter(handoffs or closing[-1:]), last)


def _missing(diff: Diff, step: int, reading: Reading, weight: float) -> Finding:
    action = next((a for a in reading.actions if a.step == step and a.failed), None)
    if action:
        cause = f"{action.name} was refused, so {diff.table} was not written"
        evidence = f"{action.name} answered {excerpt(action.result)}, which left {diff}"
        return Finding(
            step, "state", Category.INVOCATION, weight, cause, evidence, "error", action.answer
        )
    cause = f"a write to {diff.table} is missing"
    evidence = f"the agent stops here, with a write still to make: {diff}"
    return Finding(step, "state", Category.ADHERENCE, weight, cause, evidence, "error")


def _wrong(diff: Diff, step: int, trial: Trial, reading: Reading, weight: float) -> Finding:
    actions = [action for action in reading.actions if action.step == step and action.writes]
    tool = " and ".join(dict.fromkeys(action.name for action in actions)) or "the agent"
    if trial.failure_kind == "wrong_record":
        cause = f"{tool} wrote to the wrong record"
    elif trial.failure_kind == "extra_write" or diff.column is None:
        cause = f"{tool} made an extra write"
    else:
        cause = f"{tool} wrote a wrong value"
    answers = tuple(number for action in actions for number in action.answer)
    evidence = f"{tool} made {diff}"
    return Finding(step, "state", Category.MISALIGNMENT, weight, cause, evidence, "error", answers)


def _step_of(check: Check, writes: Sequence[_Write], reading: Reading) -> int | None:
    """For a check with no diff: the call or the words that it names, a write, or the last word."""
    if check.name == "never_calls":
        return next((a.step for a in reading.actions if str(a.call) in check.message), None)
    if check.name == "never_says":
        phrase = check.message.partition('"')[2][:-1].lower()
        return next(
            (n for n, _ in reading.numbered("assistant") if phrase in reading.folded(n)), None
        )
    if writes and check.name == "no_changes_before_turn":
        return writes[0].step
    if writes and check.kind not in (None, "other", "no_write"):
        return writes[-1].step
    return _last_word(reading)
