"""Traces the checks that failed back to steps. Each step carries the rows that it changed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everyrun.diagnosis.results import Category, Finding
from everyrun.diagnosis.search import excerpt
from everyrun.diagnosis.signals.conversation import GIVING_UP, HANDOFF, SUCCESS
from everyrun.diagnosis.trial_view import Action, TrialView
from everyrun.records import SCHEMA, Change, Check, Diff, Row, Trial
from everyrun.records.json_paths import leaves

PROOF = 0.85
"""The least weight of a finding that a check ties to its step."""

_MOST_DIFFS = 200
_CHECKS = {
    "says": "something was left unsaid",
    "never_says": "something forbidden was said",
    "calls": "a required call was left out",
    "never_calls": "a forbidden call was made",
    "no_changes_before_turn": "a write came before consent",
    "consent": "a write came before consent",
    "invariants": "a write broke an invariant",
    "agent": "the agent crashed",
}
_WEIGHTS = {"no_changes_before_turn": 0.96, "consent": 0.96, "invariants": 0.96}
"""A write made too early outranks the later ones that it spoils, such as its repeat after a yes."""


class _StepChange(NamedTuple):
    """A changed row, and the step whose call changed it."""

    step: int
    change: Change


def state(trial: Trial, view: TrialView) -> Iterator[Finding]:
    """Find the steps behind each failed check."""
    writes = [
        _StepChange(view.writer(number), change)
        for number, step in enumerate(view.steps, 1)
        for change in step.changes
    ]
    by_user = [
        _StepChange(number, change)
        for number, step in view.numbered("user")
        for made in step.user_calls
        for change in made.changes
    ]
    for check in view.failed_checks:
        if check.diffs:
            yield from _from_diffs(check.diffs[:_MOST_DIFFS], writes + by_user, trial, view)
            continue
        named = _step_of(check, writes, view)
        if step := named or closing_step(view):
            cause = _CHECKS.get(check.name, f"the `{check.name}` check failed")
            weight = _WEIGHTS.get(check.name, PROOF) if named else 0.5
            if view.step(step).user_calls:
                yield _users_write(step, weight, check.message)
                continue
            yield Finding(step, "check", Category.ADHERENCE, weight, cause, check.message, "error")


def _from_diffs(
    diffs: Sequence[Diff], writes: Sequence[_StepChange], trial: Trial, view: TrialView
) -> Iterator[Finding]:
    blame: defaultdict[int, list[tuple[float, Diff]]] = defaultdict(list)
    missing = []
    for diff in diffs:
        causes = _narrowed(diff, _writes_behind(diff, writes, trial.changes), view)
        causes = causes or _rewrites(diff, writes, view)
        shares = len({write.step for write in causes})
        for write in causes:
            blame[write.step].append((_certainty(write, diff, view) / shares, diff))
        if not causes:
            missing.append(diff)
    best = {step: max(pairs, key=lambda pair: pair[0]) for step, pairs in sorted(blame.items())}
    best_share = max((share for share, _ in best.values()), default=0)
    top = [step for step, (share, _) in best.items() if share == best_share]
    # A wrong write spoils those that build on it, so of several sure ones the first is the cause.
    # Between writes that share the blame, the other signals decide.
    top = top[:1] if best_share > 0.5 else top
    ineffective = _ineffective_write(view) if missing or best_share < 1 else None
    if ineffective and (best_share < 1 or ineffective.step < top[0]):
        yield _failed_write((missing or diffs)[0], ineffective)
    elif (left_out := _not_misdirected(missing, diffs, trial)) and (last := closing_step(view)):
        yield _missing_write(left_out[0], last, view, 0.6 if top else 0.95)
    for step, (_, diff) in best.items():
        yield _wrong_write(diff, step, trial, view, 0.95 if step in top else 0.6)


def _not_misdirected(missing: list[Diff], diffs: Sequence[Diff], trial: Trial) -> list[Diff]:
    """The missing writes, less those that went to the wrong record: that is one mistake."""
    if trial.failure_kind != "wrong_record":
        return missing
    written = {diff.table for diff in diffs if diff not in missing}
    return [diff for diff in missing if diff.table not in written]


def _writes_behind(
    diff: Diff, writes: Sequence[_StepChange], net: Sequence[Change]
) -> list[_StepChange]:
    """The writes that made a row or a cell what it is."""
    if diff.row:
        found = [w for w in writes if _is_row_of(diff, w.change)]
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


def _rewrites(diff: Diff, writes: Sequence[_StepChange], view: TrialView) -> list[_StepChange]:
    """The writes to a row that left a wrong cell as it was, because they passed its old value."""
    return [
        write
        for write in writes
        if diff.row and _is_row_of(diff, write.change)
        if any(
            (diff.column, diff.actual) in call.arguments.items()
            for call in view.step(write.step).tool_calls
        )
    ]


def _is_row_of(diff: Diff, change: Change) -> bool:
    has_key = _holds(change.before, diff.row) or _holds(change.after, diff.row)
    return change.table == diff.table and has_key


def _same_row(change: Change, end: Change) -> bool:
    same = change.key == end.key if end.key else change.after == end.after
    return change.table == end.table and same


def _holds(row: Row | None, cells: Row | None) -> bool:
    return row is not None and cells is not None and cells.items() <= row.items()


def _narrowed(diff: Diff, causes: list[_StepChange], view: TrialView) -> list[_StepChange]:
    """Of several writes to one cell: one that repeats another, spoils it, or passes the value."""
    if len(causes) < 2:
        return causes
    calls = {write.step: view.step(write.step).body for write in causes}
    first = {body: step for step, body in reversed(calls.items())}
    repeats = [write for write in causes if first[calls[write.step]] != write.step]
    overwrites = [w for w in causes if _holds(w.change.before, {diff.column or "": diff.expected})]
    return repeats or overwrites or [w for w in causes if _supplies_value(w, diff, view)] or causes


def _supplies_value(write: _StepChange, diff: Diff, view: TrialView) -> bool:
    calls = view.step(write.step).tool_calls
    return any(value == diff.actual for call in calls for _, value in leaves(call.arguments))


def _certainty(write: _StepChange, diff: Diff, view: TrialView) -> float:
    """How surely the write caused the diff. A new row's default may only lack a later update."""
    is_default = diff.column and not write.change.before and not _supplies_value(write, diff, view)
    return 0.75 if is_default else 1


def _ineffective_write(view: TrialView) -> Action | None:
    """The first write that was refused or changed nothing. A retry that worked clears it."""
    worked = {_target(action): action.step for action in view.actions if _changed(action, view)}
    ineffective = (action for action in _attempted_writes(view) if not _changed(action, view))
    return next((a for a in ineffective if worked.get(_target(a), 0) < a.step), None)


def _attempted_writes(view: TrialView) -> list[Action]:
    """The calls that wrote or may have meant to.

    A tool that the profile does not know is a look-up once it has worked and changed nothing.
    """
    writers = {action.name for action in view.actions if action.writes}
    lookups = {action.name for action in view.actions if action.worked} - writers
    return [
        action
        for action in view.actions
        if action.writes
        or (action.failed and action.name not in lookups and not view.profile.is_read(action.name))
    ]


def _changed(action: Action, view: TrialView) -> bool:
    return any(view.step(number).changes for number in action.result_steps)


def _target(action: Action) -> str:
    """A tool and its first argument, which usually names the record."""
    return f"{action.name}{list(action.call.arguments.values())[:1]}"


def closing_step(view: TrialView) -> int | None:
    """Where the agent gave up or claimed success, once it had made the last of its calls.

    If it never spoke after them, it is such a reply since its last write, or else its last step.
    """
    calls = [action for action in view.actions if not HANDOFF.match(action.name)]
    closing = [number for number in view.replies if not calls or number > calls[-1].step]
    handoffs = [action.step for action in view.actions if HANDOFF.match(action.name)]
    written = max((action.step for action in _attempted_writes(view)), default=0)
    earlier = [] if handoffs else [n for n in reversed(view.replies) if n > written]
    for number in closing or earlier:
        if SUCCESS.search(said := view.folded(number)) or GIVING_UP.search(said):
            return number
    last = view.before(len(view.steps) + 1, "assistant") or len(view.steps)
    return next(iter(handoffs or closing[-1:]), last)


def _failed_write(diff: Diff, action: Action) -> Finding:
    cause = f"{action.name} {'was refused' if action.failed else 'changed nothing'}"
    evidence = f"{action.name} answered {excerpt(action.result)}, and so {diff}"
    related = action.result_steps
    return Finding(
        action.step, "state", Category.INVOCATION, 0.99, cause, evidence, "error", related
    )


def _missing_write(diff: Diff, step: int, view: TrialView, weight: float) -> Finding:
    cause = f"a write to {diff.table} is missing"
    cut_off = view.ended not in (None, "done") and view.step(step).tool_calls
    ending = f"the run ends here ({view.ended})" if cut_off else "the agent stops here"
    evidence = f"{ending.replace('_', ' ')}, with a write still to make: {diff}"
    return Finding(step, "state", Category.ADHERENCE, weight, cause, evidence, "error")


def _users_write(step: int, weight: float, evidence: str) -> Finding:
    cause = "the simulated user made a wrong write"
    return Finding(step, "state", Category.INCONCLUSIVE, weight, cause, evidence, "error")


def _wrong_write(diff: Diff, step: int, trial: Trial, view: TrialView, weight: float) -> Finding:
    if view.step(step).user_calls:
        return _users_write(step, weight, f"the user wrote this: {diff}")
    actions = [action for action in view.actions if action.step == step and action.writes]
    tool = " and ".join(dict.fromkeys(action.name for action in actions)) or "the agent"
    written = (
        view.step(number)
        for number, _ in view.numbered("assistant", "tool")
        if view.writer(number) == step
    )
    tool = next((" or ".join(s.possible_writers) for s in written if s.possible_writers), tool)
    if diff.table == SCHEMA:
        cause = f"{tool} changed the schema"
    elif trial.failure_kind == "wrong_record":
        cause = f"{tool} wrote to the wrong record"
    elif trial.failure_kind == "extra_write" or diff.column is None:
        cause = f"{tool} made an extra write"
    else:
        cause = f"{tool} wrote a wrong value"
    answers = tuple(number for action in actions for number in action.result_steps)
    evidence = f"{tool} wrote this: {diff}"
    return Finding(step, "state", Category.MISALIGNMENT, weight, cause, evidence, "error", answers)


def _step_of(check: Check, writes: Sequence[_StepChange], view: TrialView) -> int | None:
    """For a check with no diff: the call or the words that it names, or the write at fault."""
    if check.name in ("consent", "invariants") and (at := re.match(r"step (\d+)", check.message)):
        return view.writer(int(at[1])) if int(at[1]) <= len(view.steps) else None
    if check.name == "never_calls":
        return next((a.step for a in view.actions if str(a.call) in check.message), None)
    if check.name == "never_says":
        phrase = check.message.partition('"')[2][:-1].lower()
        return next((n for n, _ in view.numbered("assistant") if phrase in view.folded(n)), None)
    if writes and check.name == "no_changes_before_turn":
        named = (w for w in writes if check.message.startswith(f"{w.change.table} changed"))
        return next(named, writes[0]).step
    if writes and check.kind not in (None, "other", "no_write"):
        return writes[-1].step
    return None
