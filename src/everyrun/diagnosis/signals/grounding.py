"""Signals for values that the agent used or stated, and that nothing had shown it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from everyrun.diagnosis.results import Category, Finding
from everyrun.diagnosis.search import excerpt
from everyrun.diagnosis.trial_view import TrialView

_COUNT = re.compile(r"\b(?:there are|we have|i found|a total of) (?:\w+ly )?\**(\d{1,3})\** [a-z]")
_MADE_UP = (
    *("hypothetical", "placeholder", "simulated data", "simulate the", "synthetic data"),
    *("dummy data", "mock data", "sample data", "let's assume", "we will assume", "i will assume"),
)
_EASY_TO_COUNT = 4


def ungrounded_arguments(view: TrialView) -> Iterator[Finding]:
    """An identifier that no system, user or tool message had shown."""
    shown = [
        "" if step.role == "assistant" and not view.is_team else view.folded(number)
        for number, step in enumerate(view.steps, 1)
    ]
    starts, text = [0, *accumulate(map(len, shown))], "".join(shown)
    first_seen = cache(lambda value: text.find(value.lower().strip("#")))
    for action in view.actions:
        for value in sorted(action.identifiers):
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


def miscounts(view: TrialView) -> Iterator[Finding]:
    """A count of what a tool has just listed, which no way of counting that list gives."""
    for number in view.replies:
        if number == 1 or (output := view.step(number - 1)).role != "tool":
            continue
        match = _COUNT.search(view.folded(number))
        if not match or (stated := int(match[1])) <= _EASY_TO_COUNT:
            continue
        try:
            counts = set(_counts(json.loads(output.text)))
        except (ValueError, RecursionError):
            continue
        if max(counts, default=0) > _EASY_TO_COUNT and stated not in counts:
            cause = "a count that the tool's output does not give"
            evidence = (
                f"says {excerpt(view.step(number).text, match.start(), 80)}, and nothing in "
                f"step {number - 1} comes to {stated}"
            )
            related = (number - 1,)
            signal, category = "miscount", Category.MISREADING
            yield Finding(number, signal, category, 0.55, cause, evidence, related=related)


def _counts(value: Any) -> Iterator[int]:
    """The size of each collection, of each group in it that shares a value, and any number."""
    if isinstance(value, int):
        yield value
    if not isinstance(value, dict | list):
        return
    items = list(value.values()) if isinstance(value, dict) else value
    yield len(items)
    rows = (item for item in items if isinstance(item, dict))
    yield from Counter((key, str(cell)) for row in rows for key, cell in row.items()).values()
    for item in items:
        yield from _counts(item)


def made_up_data(view: TrialView) -> Iterator[Finding]:
    """The agent says itself that it is working with data that it did not get."""
    for number, step in view.numbered("assistant"):
        folded = view.folded(number)
        if phrase := next((phrase for phrase in _MADE_UP if phrase in folded), None):
            evidence = f"says {excerpt(step.text, folded.index(phrase))}"
            yield Finding(number, "assumed", Category.INVENTION, 0.4, "data was assumed", evidence)
