"""Calls that failed or could not be made."""

from collections.abc import Iterator

from everyrun.diagnosis.patterns import excerpt, search
from everyrun.diagnosis.reading import Action, Reading
from everyrun.diagnosis.results import Category, Finding

_INVALID = (
    r"unknown (tool|action|function|argument)|no (such )?tool|invalid (argument|param|json)",
    r"missing \d* ?required|field required|unexpected keyword|validation error",
)
_OUTAGE = (r"timed? ?out|unavailable|connection|rate limit|\b50[0234]\b|internal server",)


def tool_errors(reading: Reading) -> Iterator[Finding]:
    """A refused write was a wrong thing to try. A failed look-up is often just a search."""
    last_success = {action.name: action.step for action in reading.actions if action.worked}
    for action in reading.actions:
        if not action.failed and action.call.malformed is None:
            continue
        recovered = last_success.get(action.name, 0) > action.step
        invalid = action.call.malformed is not None or search(_INVALID, action.result[:300].lower())
        outage = not invalid and search(_OUTAGE, action.result[:300].lower())
        weight = (0.55 if action.writes or invalid else 0.1) * (0.6 if recovered else 1)
        yield Finding(
            action.step,
            "invalid_call" if invalid else "tool_error",
            Category.SYSTEM if outage else Category.INVOCATION,
            weight,
            f"an invalid call to {action.name}" if invalid else f"{action.name} failed",
            f"{action.name} answered {excerpt(action.result)}",
            "error",
            action.answer,
        )


def unasked_errors(reading: Reading) -> Iterator[Finding]:
    """Errors from tools that take no structured call, such as a terminal that runs a message."""
    answers = {action.answered_at for action in reading.actions}
    outputs = [number for number, _ in reading.numbered("tool") if number not in answers]
    for number in filter(reading.is_error, outputs):
        step = reading.step(number)
        name = step.name or "a tool"
        yield Finding(
            reading.actor(number),
            "tool_error",
            Category.INVOCATION,
            0.5 if reading.is_error(outputs[-1]) else 0.35,
            f"{name} failed",
            f"{name} answered {excerpt(step.text)}",
            "error",
            (number,),
        )


def locked_out(reading: Reading) -> Iterator[Finding]:
    """A write is refused on a record that the agent has just changed: the order was wrong."""
    written: dict[str, Action] = {}
    for action in reading.actions:
        target = next(iter(action.call.arguments.values()), None)
        if not action.writes or not isinstance(target, str | int):
            continue
        earlier = written.get(str(target))
        if action.worked:
            written[str(target)] = action
        elif action.failed and earlier and str(earlier.call) != str(action.call):
            yield Finding(
                earlier.step,
                "locked_out",
                Category.MISALIGNMENT,
                0.6,
                f"{earlier.name} came before {action.name}, which then failed",
                f"{earlier.name} changed {target}, and at step {action.step} {action.name} was "
                f"refused on it: {excerpt(action.result)}",
                related=(action.step, *action.answer),
            )
