"""The bundled personas, and which wording and persona each trial gets."""

import math
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from random import Random

from everyrun.files import read_yaml
from everyrun.records import InputError, Task


@cache
def _bundled() -> dict[str, str]:
    return dict(read_yaml(Path(__file__).with_name("personas.yaml")).data)


def read_persona(written: str, where: str) -> str:
    """A bundled persona's name, or else the user's own text. A misspelt name raises InputError."""
    name = "-".join(written.casefold().replace("_", " ").split())
    if name in _bundled():
        return name
    for meant in get_close_matches(name, _bundled(), n=1, cutoff=0.8):
        raise InputError(
            f'there is no persona "{written}". Did you mean "{meant}"? For one of your own, write '
            "a sentence.",
            where,
        )
    return written.strip()


def persona_text(persona: str) -> str:
    """What the user's model is told."""
    return _bundled().get(persona, persona)


def draw_wording_and_persona(task: Task, number: int, seed: int) -> tuple[str | None, str | None]:
    """The wording and the persona of a task's trial, each None if there are none to draw from.

    The seed shuffles them and trials take turns, so the first few cover every wording and every
    persona, and no pair comes again before all have come. Variants get the same draws.
    """
    if not task.wordings and not task.personas:
        return None, None
    chance = Random(repr(("manner", seed, task.id)))
    wordings: list[str | None] = [*task.wordings] or [None]
    personas: list[str | None] = [*task.personas] or [None]
    chance.shuffle(wordings)
    chance.shuffle(personas)
    shift = number // math.lcm(len(wordings), len(personas))
    return wordings[number % len(wordings)], personas[(number + shift) % len(personas)]
