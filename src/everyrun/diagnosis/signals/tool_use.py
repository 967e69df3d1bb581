"""Signals in tool calls and their outputs: errors, made-up values, partial results and repeats."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from everyrun.diagnosis.results import Category, Finding
from everyrun.diagnosis.search import excerpt, search
from everyrun.diagnosis.trial_view import Action, TrialView
from everyrun.records.json_paths import leaves

_INVALID = (
    r"unknown (tool|action|function|argument)|no (such )?tool|invalid (argument|param|json)",
    r"missing \d* ?required|field required|unexpected keyword|validation error",
)
_OUTAGE = (r"timed? ?out|unavailable|connection|rate limit|\b50[0234]\b|internal server",)

_READS_ON = re.compile(r"scroll|next.?page|page.?down|cursor|offset|\bpage\W{1,4}[2-9]")
_TAKEN_AS_WHOLE = re.compile(
    r"\b(have|has|provided|found|identified|gathered|obtained|are) (\w+ ){0,2}"
    r"((a|the) (\w+ )?list|several|all\b|the only|the following)"
)

LOOP_LENGTH = 3


def tool_errors(view: TrialView) -> Iterator[Finding]:
    """Find failed calls. A refused write weighs more than a look-up, which is often a search."""
    for action in view.actions:
        if not action.failed and action.call.malformed is None:
            continue
        invalid = action.call.malformed is not None or search(_INVALID, action.result[:300].lower())
        outage = not invalid and search(_OUTAGE, action.result[:300].lower())
        weight = (0.55 if action.writes or invalid else 0.1) * (
            0.6 if view.worked_later(action) else 1
        )
        signal = "invalid_call" if invalid else "tool_error"
        category = Category.SYSTEM if outage else Category.INVOCATION
        cause = f"an invalid call to {action.name}" if invalid else f"{action.name} failed"
        evidence = f"{action.name} answered {excerpt(action.result)}"
        related = action.result_steps
        yield Finding(action.step, signal, category, weight, cause, evidence, "error", related)


def errors_without_a_call(view: TrialView) -> Iterator[Finding]:
    """Errors from tools that take no structured call, such as a terminal that runs a message."""
    answers = {action.answered_at for action in view.actions}
    outputs = [number for number, _ in view.numbered("tool") if number not in answers]
    for number in filter(view.is_error, outputs):
        step = view.step(number)
        name = step.name or "a tool"
        at = view.actor(number)
        weight = 0.5 if view.is_error(outputs[-1]) else 0.35
        cause = f"{name} failed"
        evidence = f"{name} answered {excerpt(step.text)}"
        signal, category = "tool_error", Category.INVOCATION
        yield Finding(at, signal, category, weight, cause, evidence, "error", (number,))


def ungrounded_arguments(view: TrialView) -> Iterator[Finding]:
    """An identifier that no system, user or tool message had shown."""
    shown = [
        "" if step.role == "assistant" and not view.is_team else view.folded(number)
        for number, step in enumerate(view.steps, 1)
    ]
    starts, text = [0, *accumulate(map(len, shown))], "".join(shown)
    first_seen = cache(lambda value: text.find(value.lower().strip("#")))
    for action in view.actions:
        for value in sorted({v for _, v in leaves(action.call.arguments) if _is_identifier(v)}):
            if not 0 <= first_seen(value) < starts[action.step - 1]:
                weight = 0.5 if action.writes else 0.25
                cause = f"{action.name} was given a value from nowhere"
                evidence = f'{action.name} is given "{value}", which appears nowhere earlier'
                related = action.result_steps
                signal, category = "ungrounded_argument", Category.INVENTION
                yield Finding(
                    action.step, signal, category, weight, cause, evidence, related=related
                )
                break


def _is_identifier(value: Any) -> bool:
    """One word with a digit or an @ in it: something that must be copied and cannot be guessed."""
    if not isinstance(value, str) or not 4 <= len(value) <= 80 or " " in value:
        return False
    is_date = value[:4].isdigit() and value[4:5] == "-"
    is_measure = any(sign in value for sign in ".:/*+(")
    return "@" in value or (any(map(str.isdigit, value)) and not is_date and not is_measure)


def blocks_and_crashes(view: TrialView) -> Iterator[Finding]:
    """Find outputs that show a block or a crash. One that ends the run weighs more."""
    profile = view.profile
    for number in view.observations:
        step, folded = view.step(number), view.folded(number)
        if match := search(profile.blocks, folded):
            signal, category, weight = "blocked", Category.GUARDRAILS, 0.55
            cause = "a filter or a site blocked it"
        elif not step.failed and (match := search(profile.crashes, folded)):
            signal, category, weight = "crash", Category.SYSTEM, 0.35
            cause = "a program crashed"
        else:
            continue
        at = view.actor(number)
        weight = max(weight, 0.6) if number == len(view.steps) else weight
        evidence = f"{step.name or 'the output'} shows {excerpt(step.text, match.start())}"
        yield Finding(at, signal, category, weight, cause, evidence, "error", (number,))


def partial_reads(view: TrialView) -> Iterator[Finding]:
    """The next move after an output that says it is incomplete, unless that move reads on.

    A part is often enough for one fact. It is not for a list, so that claim weighs more.
    """
    for number in view.observations:
        match = search(view.profile.partial, view.folded(number))
        if not match or not (move := _next_move(view, number)):
            continue
        if _READS_ON.search(view.step(move).body.lower()):
            continue
        said = range(number + 1, move + 1)
        whole = any(_TAKEN_AS_WHOLE.search(view.folded(each)) for each in said)
        weight = 0.5 if whole else 0.3
        cause = "went on from a partial output"
        evidence = (
            f"goes on from step {number}, which says "
            f"{excerpt(view.step(number).text, match.start(), 80)}"
        )
        signal, category = "partial_read", Category.MISREADING
        yield Finding(move, signal, category, weight, cause, evidence, related=(number,))


def _next_move(view: TrialView, number: int) -> int | None:
    """The agent's next step that is not a note to itself."""
    move = view.after(number, "assistant")
    while move and "thought" in (view.step(move).name or ""):
        move = view.after(move, "assistant")
    return move


def repeated_calls(view: TrialView) -> Iterator[Finding]:
    """One write made twice, or any call made three times with the same answer."""
    alike: defaultdict[tuple[str, str], list[Action]] = defaultdict(list)
    for action in view.actions:
        outcome = "written" if action.writes and action.worked else action.result
        alike[f"{action.name}{action.call.arguments}", outcome].append(action)
    for first, *again in alike.values():
        if again and first.writes and first.worked:
            signal, cause = "repeated_write", f"{first.name} was repeated"
        elif len(again) + 1 >= LOOP_LENGTH:
            signal, cause = "loop", f"a loop on {first.name}"
        else:
            continue
        for action in again:
            evidence = f"{excerpt(str(action.call))} was already called at step {first.step}"
            yield Finding(
                action.step, signal, Category.ADHERENCE, 0.5, cause, evidence, related=(first.step,)
            )
