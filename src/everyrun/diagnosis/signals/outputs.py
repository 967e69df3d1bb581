"""Trouble that shows in what came back: a block, a crash, or only a part of what was asked for."""

import re
from collections.abc import Iterator

from everyrun.diagnosis.patterns import excerpt, search
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Category, Finding

_READS_ON = re.compile(r"scroll|next.?page|page.?down|cursor|offset|\bpage\W{1,4}[2-9]")
_TAKEN_AS_WHOLE = re.compile(
    r"\b(have|has|provided|found|identified|gathered|obtained|are) (\w+ ){0,2}"
    r"((a|the) (\w+ )?list|several|all\b|the only|the following)"
)


def blocks_and_crashes(reading: Reading) -> Iterator[Finding]:
    """The run can get past either, so one weighs more if nothing follows it."""
    profile = reading.profile
    for number in reading.observations:
        step, folded = reading.step(number), reading.folded(number)
        if match := search(profile.blocks, folded):
            signal, category, weight = "blocked", Category.GUARDRAILS, 0.55
            cause = "a filter or a site blocked it"
        elif not step.failed and (match := search(profile.crashes, folded)):
            signal, category, weight = "crash", Category.SYSTEM, 0.35
            cause = "a program crashed"
        else:
            continue
        yield Finding(
            reading.actor(number),
            signal,
            category,
            max(weight, 0.6) if number == len(reading.steps) else weight,
            cause,
            f"{step.name or 'the output'} shows {excerpt(step.text, match.start())}",
            "error",
            (number,),
        )


def partial_reads(reading: Reading) -> Iterator[Finding]:
    """The next move after an output that says it is incomplete, unless that move reads on.

    A part is often enough for one fact. It is not for a list, so that claim weighs more.
    """
    for number in reading.observations:
        match = search(reading.profile.partial, reading.folded(number))
        if not match or not (move := _next_move(reading, number)):
            continue
        if _READS_ON.search(reading.step(move).body.lower()):
            continue
        said = range(number + 1, move + 1)
        whole = any(_TAKEN_AS_WHOLE.search(reading.folded(each)) for each in said)
        yield Finding(
            move,
            "partial_read",
            Category.MISREADING,
            0.5 if whole else 0.3,
            "went on from a partial output",
            f"goes on from step {number}, which says "
            f"{excerpt(reading.step(number).text, match.start(), 80)}",
            related=(number,),
        )


def _next_move(reading: Reading, number: int) -> int | None:
    """The agent's next step that is not a note to itself."""
    move = reading.after(number, "assistant")
    while move and "thought" in (reading.step(move).name or ""):
        move = reading.after(move, "assistant")
    return move
