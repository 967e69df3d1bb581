"""An agent that goes round in circles, or says that it does."""

from collections import defaultdict
from collections.abc import Iterator

from everyrun.diagnosis.patterns import excerpt, search
from everyrun.diagnosis.reading import Action, Reading
from everyrun.diagnosis.results import Category, Finding

_LOOP = 3
_SHORTEST_MESSAGE = 60


def repeated_calls(reading: Reading) -> Iterator[Finding]:
    """One write made twice, or any call made three times with the same answer."""
    alike: defaultdict[tuple[str, str], list[Action]] = defaultdict(list)
    for action in reading.actions:
        outcome = "written" if action.writes and action.worked else action.result
        alike[f"{action.name}{action.call.arguments}", outcome].append(action)
    for first, *again in alike.values():
        if again and first.writes and first.worked:
            signal, cause = "repeated_write", f"{first.name} was repeated"
        elif len(again) + 1 >= _LOOP:
            signal, cause = "loop", f"a loop on {first.name}"
        else:
            continue
        for action in again:
            evidence = f"{excerpt(str(action.call))} was already called at step {first.step}"
            yield Finding(
                action.step, signal, Category.ADHERENCE, 0.5, cause, evidence, related=(first.step,)
            )


def repeated_messages(reading: Reading) -> Iterator[Finding]:
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for number in reading.replies:
        if len(text := reading.step(number).text) >= _SHORTEST_MESSAGE:
            alike[text].append(number)
    for text, (first, *again) in alike.items():
        for number in again if len(again) + 1 >= _LOOP else ():
            evidence = f"says {excerpt(text)} again, as at step {first}"
            yield Finding(number, "loop", Category.ADHERENCE, 0.35, "a loop of messages", evidence)


def stalls(reading: Reading) -> Iterator[Finding]:
    """When an agent says that it is stuck, the move before was the one that led nowhere."""
    for number, step in reading.numbered("assistant"):
        if match := search(reading.profile.stalls, reading.folded(number)):
            yield Finding(
                reading.before(number, "assistant") or number,
                "stall",
                Category.ADHERENCE,
                0.35,
                "the agent stalled",
                f"step {number} then says {excerpt(step.text, match.start())}",
                related=(number,),
            )
