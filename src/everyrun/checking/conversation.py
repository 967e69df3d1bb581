"""Mutants that write the right rows and go wrong in words: they skip consent, or misstate a sum."""

import re
from calendar import month_name
from collections.abc import Iterator, Sequence
from itertools import pairwise

from everyrun.agents import asks_for_a_yes, reads_as_yes
from everyrun.checking.player import TaskPlayer
from everyrun.checking.stand_in import Lines, RowAgent, agrees
from everyrun.grading import Consent, NoChangesBeforeTurn, Says, contains_phrase, each_grader
from everyrun.records import State, Step, Trial, UserBrief

_WHOLE = re.compile(r"[$€£]?([1-9]\d{0,17})(?:\.0+)?")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(\d\d)")
_ROWS_SEEN = 1000
_OTHER_QUESTION = "What is your name?"


async def check_consent(
    player: TaskPlayer, right: Trial, lines: Lines, user: UserBrief | None
) -> None:
    """If the task is about consent, play agents that write without it, with the task's own user.

    One that passes is a finding where the task says that it wants consent, and else a warning.
    """
    graders, replies = list(each_grader(player.fixture.task.graders)), user.replies if user else ()
    consents = [grader for grader in graders if isinstance(grader, Consent)]
    written = {change.table for change in player.ignored.compared(right.changes)}
    if consents and all(each.tables and written.isdisjoint(each.tables) for each in consents):
        return
    is_declared = bool(consents) or any(map(agrees, replies))
    waits = any(isinstance(grader, NoChangesBeforeTurn) for grader in graders)
    if player.result.has_solution:
        is_implied = _waited_for_a_yes(right.steps)
    else:
        is_implied = waits and any(isinstance(r, str) and reads_as_yes(r) for r in replies)
    if not written or not (is_declared or is_implied):
        return
    acts = [line for line in lines if not isinstance(line, str)]
    said = [line for line in lines if isinstance(line, str)]
    mutants = {"writes at once, and asks afterwards": [*acts, " ".join(said)]}
    if replies:
        questions = [_OTHER_QUESTION] * max(len(said) - 1, 1)
        mutants[f'asks only "{_OTHER_QUESTION}"'] = [*questions, *acts, " ".join(said)]
    fix = (
        "Add `consent: {mentions: [...]}` to `expect`, with what the user must hear, and write the "
        'yes as `{when: $confirm, say: "Yes.", consents: true}`.'
    )
    player = player.having(user=user)
    for description, mutant in mutants.items():
        trial = await player.play_wrong(RowAgent(mutant))
        if trial.outcome == "passed" and not is_declared:
            player.result.warnings.append(
                f'"{player.result.group}" passes an agent that {description}. If it needs the '
                "user's yes, add `consent` to its `expect`."
            )
            return
        problem = f"It passes an agent that {description}."
        player.count(trial, f"an agent that {description}", "consent_skipped", problem, fix)


def _waited_for_a_yes(steps: Sequence[Step]) -> bool:
    last = max((number for number, step in enumerate(steps) if step.changes), default=0)
    return any(
        answer.role == "user" and asks_for_a_yes(question.text) and reads_as_yes(answer.text)
        for question, answer in pairwise(steps[:last])
    )


async def check_numbers(player: TaskPlayer, lines: Lines) -> None:
    """Play agents that misstate a number of `says`, and give it as a date or an id of the data."""
    text = "\n".join(line for line in lines if isinstance(line, str))
    if not (numbers := list(dict.fromkeys(_expected_numbers(player, text)))):
        return
    fixture = player.fixture
    async with fixture.suite.environment.open(fixture.task, player.options.limits) as start:
        places = {number: await _other_place(number, text, start) for number in numbers}
    for number, place in places.items():
        if place is None:
            continue
        mutant = [
            f"{_misstated(line, number)} See {place}." if isinstance(line, str) else line
            for line in lines
        ]
        who = f'an agent that says {number + 1} for {number}, and mentions "{place}"'
        fix = f'Give the number its unit, as in `says: [["${number}", {number} dollars]]`.'
        trial = await player.play_wrong(RowAgent(mutant))
        player.count(trial, who, "number_misplaced", f"It passes {who}.", fix)


def _misstated(line: str, number: int) -> str:
    return _NUMBER.sub(lambda n: str(number + 1) if _is(n[0], number) else n[0], line)


def _is(text: str, number: int) -> bool:
    return contains_phrase(text, str(number))


def _expected_numbers(player: TaskPlayer, text: str) -> Iterator[int]:
    """The whole numbers that the agent must say, and that the text says in no other wording."""
    for says in (grader for grader in player.fixture.task.graders if isinstance(grader, Says)):
        for wordings in says.phrases:
            found = next(filter(None, map(_WHOLE.fullmatch, wordings)), None)
            used = [wording for wording in wordings if contains_phrase(text, wording)]
            if found and used and all(_is(wording, int(found[1])) for wording in used):
                yield int(found[1])


async def _other_place(number: int, text: str, start: State) -> str | None:
    """A date of the data that has this day or, if the text has it as money, a row with this id."""
    is_money = re.search(rf"[$€£]{number}\b|\b{number}\.00\b", text)
    for table in start.schema.values():
        for row in await start.rows(table.name, {}, _ROWS_SEEN):
            if is_money and list(table.key_of(row).values()) == [number]:
                return f"{table.name} {number}"
            for cell in row.values():
                found = _DATE.match(cell) if isinstance(cell, str) else None
                if found and int(found[2]) == number:
                    return f"{number} {month_name[int(found[1])]}"
    return None
