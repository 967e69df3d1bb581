"""Two trials of a task side by side: which steps stand together, and where the failure lies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from everyrun.diagnosis import Diagnosis
from everyrun.diagnosis.profile import general_profile
from everyrun.diagnosis.signals.contrast import signature
from everyrun.diagnosis.trial_view import Action, TrialView
from everyrun.records import BASE, ToolCall, Trial
from everyrun.records.json_paths import Difference, differences
from everyrun.report.views.trial import marked_step

_BEFORE, _AFTER = 2, 3


class StepKeys(NamedTuple):
    """Steps are matched by `exact`, then in the gaps by `tool`, and then by `kind`."""

    exact: str
    """Its calls without their free text, the call that it answers, or else its words."""
    tool: str
    kind: str
    """Who it is from, and whether it calls a tool."""


class StepPair(NamedTuple):
    """The numbers of two steps that stand side by side. None where only one trial has a step."""

    one: int | None
    other: int | None


def step_keys(trial: Trial) -> list[StepKeys]:
    keys = []
    signatures: dict[str | None, str] = {}
    for step in trial.steps:
        speaker = step.role if step.role == "tool" else f"{step.role} {step.name}"
        if step.tool_calls:
            signed = [signature(call) for call in step.tool_calls]
            signatures.update(zip((call.id for call in step.tool_calls), signed, strict=True))
            exact, tool = " ".join(signed), " ".join(call.name for call in step.tool_calls)
        elif step.role == "tool":
            exact, tool = signatures.get(step.call_id, step.text), step.name or ""
        else:
            exact = tool = step.text
        kind = f"{speaker} {bool(step.tool_calls)}"
        keys.append(StepKeys(f"{kind} {exact}", f"{kind} {tool}", kind))
    return keys


def align(
    one: Sequence[StepKeys], other: Sequence[StepKeys], anchor: tuple[int, int] | None = None
) -> list[StepPair]:
    """Every step of both, once and in order. The two steps of `anchor` stand side by side."""

    def rows(left: range, right: range, level: int = 0) -> Iterator[StepPair]:
        if level == len(StepKeys._fields) or not (left and right):
            yield from map(StepPair._make, zip_longest(left, right))
            return
        keys = [one[n - 1][level] for n in left], [other[n - 1][level] for n in right]
        for kind, a, b, c, d in SequenceMatcher(None, *keys).get_opcodes():
            if kind == "equal":
                yield from map(StepPair, left[a:b], right[c:d])
            else:
                yield from rows(left[a:b], right[c:d], level + 1)

    left, right = range(1, len(one) + 1), range(1, len(other) + 1)
    if anchor is None:
        return list(rows(left, right))
    a, b = anchor
    return [*rows(left[: a - 1], right[: b - 1]), StepPair(a, b), *rows(left[a:], right[b:])]


class _SignedCalls:
    """What a trial did, for comparing."""

    def __init__(self, trial: Trial) -> None:
        self.view = TrialView(trial, general_profile())
        self.signed = [(signature(action.call), action) for action in self.view.actions]
        self.made = Counter(sign for sign, _ in self.signed)
        self.writes = Counter(s for s, action in self.signed if action.writes and action.worked)

    def beyond(self, other: "_SignedCalls") -> list[Action]:
        """Its calls that the other does not make. A look-up with the same answer is the same."""
        left = Counter((sign, action.failed) for sign, action in other.signed)
        answers = {(action.name, action.result) for _, action in other.signed}
        found = []
        for sign, action in self.signed:
            left[sign, action.failed] -= 1
            is_known = not action.writes and (action.name, action.result) in answers
            if left[sign, action.failed] < 0 and not is_known:
                found.append(action)
        return found


@dataclass(frozen=True)
class FailureBesidePass:
    """A failed trial beside a passed one."""

    failing: Trial
    passing: Trial
    diagnosis: Diagnosis | None
    """Of the failed trial."""
    _mine: _SignedCalls
    _theirs: _SignedCalls

    @property
    def suspect_step(self) -> int | None:
        """The proved step or the top suspect, if any step stands out."""
        return marked_step(self.diagnosis)

    @cached_property
    def step(self) -> int | None:
        """The step to mark: that one, or else the first write or other call that differs."""
        if self.suspect_step:
            return self.suspect_step
        extra = self._mine.beyond(self._theirs)
        return min(extra, key=lambda action: not action.writes).step if extra else None

    @cached_property
    def calls(self) -> tuple[ToolCall | None, Action | None]:
        """The marked step's call, and the call that the passing trial made in its place."""
        missing = [each for each in self._theirs.beyond(self._mine) if not each.failed]
        here = [a for a in self._mine.view.actions if self.step in (a.step, a.answered_at)]
        extra = self._mine.beyond(self._theirs)
        here.sort(key=lambda action: (action not in extra, not action.writes))
        findings = self.diagnosis.findings if self.diagnosis else []
        cause = [word for each in findings if each.step == self.step for word in each.cause.split()]
        for mine in here[:1]:
            if alike := [each for each in missing if each.name == mine.name]:
                return mine.call, min(alike, key=lambda a: len(_differences(mine.call, a.call)))
        named = [each for each in missing if each.name in cause]
        is_write = not here or here[0].writes
        instead = named or [each for each in missing if each.writes and is_write]
        return here[0].call if here else None, instead[0] if instead else None

    @cached_property
    def rows(self) -> list[StepPair]:
        anchor, theirs = None, self.calls[1]
        if self.step and theirs:
            is_result = self.failing.steps[self.step - 1].role == "tool"
            anchor = self.step, (is_result and theirs.answered_at) or theirs.step
        keys = step_keys(self.failing), step_keys(self.passing)
        rows = align(*keys, anchor)
        if self.step and (alone := StepPair(self.step, None)) in rows:
            # The passing trial goes without it, so it stands beside what that one did next.
            role = self.failing.steps[self.step - 1].role
            later = (row.other for row in rows[rows.index(alone) :] if row.other)
            steps = self.passing.steps
            alike = [n for n in later if steps[n - 1].role == role]
            alike += [n for n in range(len(steps), 0, -1) if steps[n - 1].role == role]
            return align(*keys, (self.step, alike[0])) if alike else rows
        return rows

    @property
    def counterpart(self) -> int | None:
        """The passing trial's step beside the marked one."""
        return next((row.other for row in self.rows if self.step and row.one == self.step), None)

    @property
    def rows_near_step(self) -> list[StepPair]:
        """The marked step's row, with what led to it in each trial, and what followed.

        With no marked step, the last rows.
        """
        if not self.step:
            return self.rows[-_BEFORE - _AFTER :]
        at = [row.one for row in self.rows].index(self.step)
        latest = ([row[side] for row in self.rows[:at] if row[side]][::-1] for side in (0, 1))
        before = [*map(StepPair._make, zip_longest(*latest))][:_BEFORE]
        return [*reversed(before), *self.rows[at : at + _AFTER + 1]]

    @property
    def arguments(self) -> list[Difference]:
        """By path, where the two calls differ, if they are of one tool."""
        mine, theirs = self.calls
        is_alike = mine and theirs and mine.name == theirs.name
        return _differences(mine, theirs.call) if mine and theirs and is_alike else []

    @property
    def description(self) -> str:
        """What the two do at the marked step, as a sentence."""
        (mine, theirs), other = self.calls, f"trial {self.passing.number}"
        if self.step is None:
            return "No step stands out, and the failed trial makes no call that the other lacks."
        if mine and theirs and mine.name == theirs.name:
            how = "with other arguments" if self.arguments else "with another result"
            return f"Both call {mine.name}, {how}."
        if theirs:
            does = f"calls {mine.name}" if mine else "calls no tool"
            return f"It {does} here, where {other} calls {theirs.name}."
        if mine and not self._theirs.made[signature(mine)]:
            if any(action.name == mine.name for action in self._theirs.view.actions):
                return f"It calls {mine.name} with arguments that {other} never gives."
            return f"It calls {mine.name}, which {other} never calls."
        if mine:
            times = self._mine.made[signature(mine)] > self._theirs.made[signature(mine)]
            return f"{other.capitalize()} makes this call too{', but less often' * times}."
        return f"It lacks no write that {other} makes."


def _differences(one: ToolCall, other: ToolCall) -> list[Difference]:
    """Without free text, which no two trials word alike, unless nothing else differs."""
    if one.arguments == other.arguments:
        return []
    telling = {
        name
        for name in one.arguments | other.arguments
        if len({signature(ToolCall("", {name: c.arguments.get(name)})) for c in (one, other)}) > 1
    }
    sides = [
        {name: value for name, value in call.arguments.items() if name in telling or not telling}
        for call in (one, other)
    ]
    return [each._replace(path=each.path.removeprefix(".")) for each in differences("", *sides)]


class PassingTrials:
    """Those of a task, to set beside its failed ones."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._trials = [trial for trial in trials if trial.outcome == "passed" and trial.steps]

    @cached_property
    def _calls(self) -> list[_SignedCalls]:
        return [_SignedCalls(trial) for trial in self._trials]

    def beside(self, failing: Trial, diagnosis: Diagnosis | None) -> FailureBesidePass | None:
        """With the one that shares most writes, and then calls: of its variant, or the base."""
        if failing.outcome != "failed" or not failing.steps or not self._trials:
            return None
        mine = _SignedCalls(failing)
        for variant in (failing.variant, BASE):
            passes = zip(self._trials, self._calls, strict=True)
            if others := [each for each in passes if each[0].variant == variant]:
                passing, theirs = max(others, key=lambda each: _shared(mine, each[1]))
                return FailureBesidePass(failing, passing, diagnosis, mine, theirs)
        return None


def _shared(one: _SignedCalls, other: _SignedCalls) -> tuple[int, int]:
    return (one.writes & other.writes).total(), (one.made & other.made).total()
