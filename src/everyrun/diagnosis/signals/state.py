"""Traces the checks that failed back to steps. Each step carries the rows that it changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everyrun.diagnosis.patterns import excerpt
from everyrun.diagnosis.reading import Action, Reading, leaves
from everyrun.diagnosis.results import Category, Finding
from everyrun.diagnosis.signals.phrases import GIVING_UP, HANDOFF, SUCCESS
from everyrun.records import SCHEMA, Change, Check, Diff, Row, Trial

PROOF = 0.85
"""The least weight of a finding that a check ties to its step."""

_MOST_DIFFS = 200
_CHECKS = {
    "says": "something was left unsaid",
    "never_says": "something forbidden was said",
    "calls": "a required call was left out",
    "never_calls": "a forbidden call was made",
    "no_changes_before_turn": "a write came before consent",
    "agent": "the agent crashed",
}
_WEIGHTS = {"no_changes_before_turn": 0.96}
"""A write made too early outranks the later ones that it spoils, such as its repeat after a yes."""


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
            continue
        named = _step_of(check, writes, reading)
        if step := named or _last_word(reading):
            cause = _CHECKS.get(check.name, f"the `{check.name}` check failed")
            weight = _WEIGHTS.get(check.name, PROOF) if named else 0.5
            yield Finding(step, "check", Category.ADHERENCE, weight, cause, check.message, "error")


def _from_diffs(
    diffs: Sequence[Diff], writes: Sequence[_Write], trial: Trial, reading: Reading
) -> Iterator[Finding]:
    blame: defaultdict[int, list[tuple[float, Diff]]] = defaultdict(list)
    missing = []
    for diff in diffs:
        authors = _narrowed(diff, _authors(diff, writes, trial.changes), reading)
        shares = len({write.step for write in authors})
        for write in authors:
            blame[write.step].append((_certainty(write, diff, reading) / shares, diff))
        if not authors:
            missing.append(diff)
    best = {step: max(pairs, key=lambda pair: pair[0]) for step, pairs in sorted(blame.items())}
    surest = max((share for share, _ in best.values()), default=0)
    top = [step for step, (share, _) in best.items() if share == surest]
    # A wrong write spoils those that build on it, so of several sure ones the first is the cause.
    # Between writes that share the blame, the other signals decide.
    top = top[:1] if surest > 0.5 else top
    fruitless = _fruitless_write(reading) if missing or surest < 1 else None
    if fruitless and (surest < 1 or fruitless < top[0]):
        yield _missing((missing or diffs)[0], fruitless, reading, 0.99)
    elif (left_out := _not_misdirected(missing, diffs, trial)) and (last := _last_word(reading)):
        yield _missing(left_out[0], last, reading, 0.6 if top else 0.95)
    for step, (_, diff) in best.items():
        yield _wrong(diff, step, trial, reading, 0.95 if step in top else 0.6)


def _not_misdirected(missing: list[Diff], diffs: Sequence[Diff], trial: Trial) -> list[Diff]:
    """A write that went to the wrong record leaves the right one untouched: that is one mistake."""
    if trial.failure_kind != "wrong_record":
        return missing
    written = {diff.table for diff in diffs if diff not in missing}
    return [diff for diff in missing if diff.table not in written]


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


def _narrowed(diff: Diff, authors: list[_Write], reading: Reading) -> list[_Write]:
    """Of several writes to one cell: one that repeats another, spoils it, or passes the value."""
    if len(authors) < 2:
        return authors
    calls = {write.step: reading.step(write.step).body for write in authors}
    first = {body: step for step, body in reversed(calls.items())}
    repeats = [write for write in authors if first[calls[write.step]] != write.step]
    spoils = [w for w in authors if _holds(w.change.before, {diff.column or "": diff.expected})]
    return repeats or spoils or [w for w in authors if _passes(w, diff, reading)] or authors


def _passes(write: _Write, diff: Diff, reading: Reading) -> bool:
    calls = reading.step(write.step).tool_calls
    return any(value == diff.actual for call in calls for _, value in leaves(call.arguments))


def _certainty(write: _Write, diff: Diff, reading: Reading) -> float:
    """A new row's cell that the agent did not choose may only lack an update that was to follow."""
    is_default = diff.column and not write.change.before and not _passes(write, diff, reading)
    return 0.75 if is_default else 1


def _fruitless_write(reading: Reading) -> int | None:
    """The first write that was refused or changed nothing. A retry that worked clears it."""
    worked = {
        _target(action): action.step for action in reading.actions if _changed(action, reading)
    }
    fruitless = [
        action
        for action in reading.actions
        if (action.failed and not reading.profile.is_read(action.name))
        or (action.writes and not _changed(action, reading))
    ]
    return next((a.step for a in fruitless if worked.get(_target(a), 0) < a.step), None)


def _changed(action: Action, reading: Reading) -> bool:
    return any(reading.step(number).changes for number in action.answer)


def _target(action: Action) -> str:
    """A tool and its first argument, which usually names the record."""
    return f"{action.name}{list(action.call.arguments.values())[:1]}"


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
    action = next((a for a in reading.actions if a.step == step), None)
    if action and not HANDOFF.match(action.name):
        cause = f"{action.name} {'was refused' if action.failed else 'changed nothing'}"
        evidence = f"{action.name} answered {excerpt(action.result)}, and so {diff}"
        return Finding(
            step, "state", Category.INVOCATION, weight, cause, evidence, "error", action.answer
        )
    cause = f"a write to {diff.table} is missing"
    evidence = f"the agent stops here, with a write still to make: {diff}"
    return Finding(step, "state", Category.ADHERENCE, weight, cause, evidence, "error")


def _wrong(diff: Diff, step: int, trial: Trial, reading: Reading, weight: float) -> Finding:
    actions = [action for action in reading.actions if action.step == step and action.writes]
    tool = " and ".join(dict.fromkeys(action.name for action in actions)) or "the agent"
    if diff.table == SCHEMA:
        cause = f"{tool} changed the schema"
    elif trial.failure_kind == "wrong_record":
        cause = f"{tool} wrote to the wrong record"
    elif trial.failure_kind == "extra_write" or diff.column is None:
        cause = f"{tool} made an extra write"
    else:
        cause = f"{tool} wrote a wrong value"
    answers = tuple(number for action in actions for number in action.answer)
    evidence = f"{tool} wrote this: {diff}"
    return Finding(step, "state", Category.MISALIGNMENT, weight, cause, evidence, "error", answers)


def _step_of(check: Check, writes: Sequence[_Write], reading: Reading) -> int | None:
    """For a check with no diff: the call or the words that it names, or the write at fault."""
    if check.name == "never_calls":
        return next((a.step for a in reading.actions if str(a.call) in check.message), None)
    if check.name == "never_says":
        phrase = check.message.partition('"')[2][:-1].lower()
        return next(
            (n for n, _ in reading.numbered("assistant") if phrase in reading.folded(n)), None
        )
    if writes and check.name == "no_changes_before_turn":
        named = (w for w in writes if check.message.startswith(f"{w.change.table} changed"))
        return next(named, writes[0]).step
    if writes and check.kind not in (None, "other", "no_write"):
        return writes[-1].step
    return None
