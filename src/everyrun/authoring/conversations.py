"""Finds the conversations in a run or a log. The traces of one session are one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from everyrun.records import BASE, InputError, Step, Trial, did_you_mean


def find_conversations(
    trials: Iterable[Trial], name: str | None, number: int | None
) -> list[Trial]:
    """One for each session, and for each other task its first failed trial, or else its first.

    `name` is a task or a session, and `number` picks a trial.
    """
    sessions: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.variant == BASE:
            session = trial.metadata.get("session")
            sessions[("", str(session)) if session else (trial.suite, trial.task)].append(trial)
    found = []
    for (suite, label), own in sessions.items():
        names = {label, *(each for t in own for each in (t.task, f"{t.suite}/{t.task}"))}
        if name is not None and name not in names:
            continue
        if own[0].metadata.get("session") and not suite:
            found.append(_joined(label, own))
        elif own := [trial for trial in own if number in (None, trial.number)]:
            found.append(min(own, key=lambda trial: (trial.outcome != "failed", trial.number)))
    if not found:
        hint = did_you_mean(name or "", [label for _, label in sessions] * (number is None))
        which = f"trial {number} of " * (number is not None) + f'"{name}"' * (name is not None)
        raise InputError(f"the source has no conversation {which}".strip() + f".{hint}")
    return found


def _joined(session: str, traces: Sequence[Trial]) -> Trial:
    steps: list[Step] = []
    ordered = sorted(traces, key=lambda t: (t.metadata.get("start_time") or 0, t.number))
    for trace in ordered:
        own = [step for step in trace.steps if step.role != "system"]
        steps += own[_repeated(steps, own) :]
    return replace(ordered[0], task=session, steps=steps)


def _repeated(earlier: Sequence[Step], steps: Sequence[Step]) -> int:
    """How many of a trace's first steps are history: the turns before its own, or the last few.

    History ends with a reply, so a second "yes" that opens a trace is not taken for the first.
    """
    said = [step.text for step in earlier if step.role == "user"]
    turns = [index for index, step in enumerate(steps) if step.role == "user"]
    for count in range(min(len(said), len(turns) - 1), 0, -1):
        if [steps[index].text for index in turns[:count]] == said[-count:]:
            return turns[count]
    return turns[0] if turns and earlier else 0
