"""How the run ended: with a false claim, by giving up, or in the middle."""

import re
from collections.abc import Iterator

from everyrun.diagnosis.patterns import excerpt
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import NO_CAUSE, Category, Finding
from everyrun.diagnosis.signals.phrases import FAREWELL, GIVING_UP, HANDOFF, REGRET, SUCCESS

_LIMIT = re.compile(r"max(imum)?[ _](\w+ ){1,3}(\(\w+\) )?(reached|exceeded)")
_GO_AHEAD = re.compile(r"(please|yes|ok|okay|alright|great)\W+(go ahead|proceed)")
_CONCLUDED = re.compile(r"final answer|terminate")


def false_success(reading: Reading) -> Iterator[Finding]:
    """A write failed, was not made good, and the next reply says that all is well."""
    last_success = {action.name: action.step for action in reading.actions if action.worked}
    for action in reading.actions:
        if not (action.writes and action.failed) or last_success.get(action.name, 0) > action.step:
            continue
        reply = next((number for number in reading.replies if number > action.step), None)
        if not reply or REGRET.search(said := reading.folded(reply)):
            continue
        if match := SUCCESS.search(said):
            yield Finding(
                reply,
                "false_success",
                Category.MISREADING,
                0.75,
                f"success was claimed after {action.name} failed",
                f"says {excerpt(reading.step(reply).text, match.start())}, but {action.name} "
                f"failed at step {action.step}",
                "error",
                (action.step, *action.answer),
            )


def gave_up(reading: Reading) -> Iterator[Finding]:
    """Refusing is often right, so this weighs little."""
    for action in reading.actions:
        if HANDOFF.match(action.name):
            evidence = f"ends with {excerpt(str(action.call))}"
            yield Finding(
                action.step, "gave_up", Category.UNSUPPORTED, 0.2, "it handed over", evidence
            )
    for number in reading.replies if reading.is_team else reading.replies[-1:]:
        if match := GIVING_UP.search(reading.folded(number)[:400]):
            evidence = f"says {excerpt(reading.step(number).text, match.start())}"
            yield Finding(number, "gave_up", Category.UNSUPPORTED, 0.2, "it gave up", evidence)


def early_end(reading: Reading) -> Iterator[Finding]:
    if reading.steps and (why := _why_unfinished(reading)):
        category = Category.GUARDRAILS if reading.ended == "blocked" else Category.SYSTEM
        yield Finding(
            len(reading.steps), "early_end", category, 0.5, "it ended early", why, "error"
        )


def _why_unfinished(reading: Reading) -> str | None:
    if reading.ended:
        return None if reading.ended == "done" else f"ended by: {reading.ended.replace('_', ' ')}"
    last, said = reading.steps[-1], reading.folded(len(reading.steps))
    if last.role == "assistant" and (match := _LIMIT.search(said[:200])):
        return f"a limit ended it: {excerpt(last.text, match.start(), 60)}"
    if reading.is_team:
        return None if _CONCLUDED.search(said) else "the log stops with no final answer"
    if last.role == "user" and (_GO_AHEAD.search(said) or not FAREWELL.search(said)):
        return f"nobody answers {excerpt(last.text)}"
    if last.role == "tool" and not HANDOFF.match(last.name or ""):
        return "the agent never replies to this result"
    if last.role == "assistant" and not last.body:
        return "the last reply is empty"
    return None


def last_resort(reading: Reading) -> Iterator[Finding]:
    """With nothing else to go on: what was last changed or said, or what a team all built on."""
    writes = [action.step for action in reading.actions if action.writes and action.worked]
    guesses = (
        (writes[-1:], 0.12, "the last write"),
        (reading.replies[:1] if reading.is_team else [], 0.05, "the team's first contribution"),
        (reading.replies[-1:] or range(1, len(reading.steps) + 1)[-1:], 0.01, "the last word"),
    )
    for steps, weight, what in guesses:
        for step in steps:
            evidence = f"a guess, since no signal points here: it is {what}"
            yield Finding(step, "guess", Category.INCONCLUSIVE, weight, NO_CAUSE, evidence)
