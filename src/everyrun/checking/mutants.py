"""Plays mutants: wrong versions of a solution, each of which must fail.

Some write wrong rows. Others write the right rows and go wrong in words: they skip consent, or
misstate a sum.
"""

import re
from calendar import month_name
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise

from everyrun.agents import Agent, Episode, Reference, ScriptAgent, asks_for_a_yes, reads_as_yes
from everyrun.checking.player import ReachedStates, TaskPlayer
from everyrun.checking.stand_in import Lines, RowAgent, agrees, play_stand_in, without_calls
from everyrun.grading import (
    Consent,
    ExactChanges,
    NoChangesBeforeTurn,
    Says,
    contains_phrase,
    has_matcher,
)
from everyrun.grading.mutants import MutantKind, as_script, find_mutants, other_key, other_value
from everyrun.records import Change, Diff, Ignored, Row, Solution, State, Step, Trial, UserBrief
from everyrun.sandbox import Sandbox

_KEY_OFFSET = 1_000_000

_WHOLE = re.compile(r"[$€£]?([1-9]\d{0,17})(?:\.0+)?")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(\d\d)")
_ROWS_SEEN = 1000
_OTHER_QUESTION = "What is your name?"


async def check_mutants(player: TaskPlayer, solution: Trial) -> None:
    """Play each mutant of the solution, and record a finding for each one that passes."""
    by_calls = await _can_be_replayed(player, solution)
    await _check_writes(player, solution, None if by_calls else Reference())
    task = player.task
    if any(step.user_calls for step in solution.steps):
        return  # In another conversation, the user would not do its part.
    lines: Lines = as_script(solution.steps)
    if not by_calls:
        player, lines = player.having(graders=without_calls(task.graders)), _as_rows(solution)
        if (await player.play_wrong(RowAgent(lines))).outcome != "passed":
            return
    await _check_consent(player, solution, lines, task.user)
    await _check_numbers(player, lines)


async def check_expectations(player: TaskPlayer, mutants: bool) -> None:
    """As `check_mutants`, for a task with no solution. Its expected rows are mutated."""
    user = player.task.user
    if (played := await play_stand_in(player)) is None:
        return
    agent, trial = played
    player.result.stand_in_passed = True
    if mutants:
        await _check_writes(player, trial, agent)
        await _check_consent(player, trial, agent.lines, user)
        await _check_numbers(player, agent.lines)


def _as_rows(trial: Trial) -> Lines:
    """The agent's replies, with its writes between them in the place of its calls."""
    lines: list[str | list[Change]] = []
    for step in dropwhile(lambda step: step.role != "user", trial.steps):
        lines += [step.changes] if step.changes else []
        lines += [step.text] if step.role == "assistant" and not step.tool_calls else []
    return lines


async def _check_writes(player: TaskPlayer, solution: Trial, writer: Agent | None) -> None:
    """Mutate the rows that `writer` leaves or, with none, the solution's calls."""
    if not player.ignored.compared(solution.changes):
        return
    async with player.start_state() as start:
        calls = await find_mutants(solution.steps, start, solution.changes) if not writer else []
        rows = list(_row_mutants(writer, solution.changes, start, player.ignored)) if writer else []
    for row_mutant in rows:
        await _play_mutant(player, solution, row_mutant, row_mutant.description)

    # Where steps carry no changes, a call is known to be a lookup once dropping it does nothing.
    guessing, is_lookup = not any(step.changes for step in solution.steps), False
    for mutant in calls:
        if mutant.kind == "dropped" or not is_lookup:
            differs = await _play_mutant(
                player, solution, ScriptAgent(mutant.script), mutant.description
            )
            is_lookup = guessing and mutant.kind == "dropped" and not differs
    if not player.result.mutants_tried:
        player.result.warnings.append(
            f'No mutant of "{player.result.name}" left a wrong state, so its checks of the state '
            "are untested."
        )


async def _can_be_replayed(player: TaskPlayer, solution: Trial) -> bool:
    """Whether the solution's calls alone reproduce it.

    A Python function may write around the tools, or pass on ids that were drawn at random.
    """
    if not isinstance(player.task.solution, Solution):
        return True
    replay = await player.play_wrong(ScriptAgent(as_script(solution.steps)))
    return replay.outcome == "passed" and not player.differences(solution, replay)


async def _play_mutant(
    player: TaskPlayer, solution: Trial, mutant: Agent, description: str
) -> bool:
    """Count the mutant if it leaves a wrong state. False if it leaves the solution's."""
    trial = await player.play_wrong(mutant)
    diffs = player.differences(solution, trial)
    if not diffs:
        return False
    if ReachedStates.reached_by(trial) - ReachedStates.reached_by(solution):
        return True
    if trial.outcome == "passed":
        diffs = [diff for diff in diffs if not _has_matcher(player, diff)]
    if diffs:
        problem = f"It still passes when {description}."
        problem += f" Unnoticed: {diffs[0]}" if player.result.has_solution else ""
        who = f"a mutant in which {description}"
        player.count(trial, who, "mutant_survives", problem, _fix(diffs[0]))
    return True


def _has_matcher(player: TaskPlayer, diff: Diff) -> bool:
    """Whether the task says that more than one value is right in that column."""
    return any(
        change.table == diff.table and has_matcher((change.after or {}).get(diff.column or ""))
        for grader in player.graders_of(ExactChanges)
        for change in grader.expected
    )


def _fix(diff: Diff) -> str:
    if diff.column is None:
        return f"List the rows of {diff.table} that change under `expect.changes`."
    column = f"{diff.table}.{diff.column}"
    return f"Give {column} in `expect.changes`. If any value is right, add it to `backend.ignore`."


@dataclass
class _RowMutant(Agent):
    """An agent that plays a right one, and then undoes, repeats or alters one of its writes."""

    scripted = True
    right: Agent
    kind: MutantKind
    index: int
    """Which of the compared changes. Its values come from this play, as ids may be random."""
    column: str | None
    description: str
    ignored: Ignored

    async def play(self, episode: Episode) -> None:
        await self.right.play(episode)
        late, net = await episode.sandbox.finish()
        episode.steps[-1].changes += late
        change = self.ignored.compared(net)[self.index]
        # If the backend refuses them all, the state stays right and the mutant is not counted.
        for wrong in await self._wrong_changes(change, episode.sandbox):
            with suppress(Exception):
                await episode.sandbox.apply([wrong])
                return

    async def _wrong_changes(self, change: Change, sandbox: Sandbox) -> list[Change]:
        """Ways to make the mistake, of which a constraint may refuse some."""
        if self.kind == "dropped" or change.after is None:
            return [change.reversed()]
        table, row = sandbox.schema[change.table], change.after
        if self.column is None:
            duplicate = row | _unused_key(change.key)
            return [Change(change.table, None, duplicate, table.key_of(duplicate))]
        source = table.references.get(self.column, (change.table, self.column))
        values = [await other_key(*source, row[self.column], sandbox)]
        values = values if self.kind == "wrong_record" else [other_value(row[self.column]), *values]
        return [replace(change, before=row, after=row | {self.column: each}) for each in values]


def _row_mutants(
    right: Agent, changes: Sequence[Change], start: Sandbox, ignored: Ignored
) -> Iterator[_RowMutant]:
    for index, change in enumerate(ignored.compared(changes)):
        if change.table not in start.schema:
            continue  # The schema itself, or a table that the solution makes.
        name = f"the {change.operation} of {change.table}"
        yield _RowMutant(right, "dropped", index, None, f"{name} is left out", ignored)
        if change.operation == "insert":
            yield _RowMutant(right, "repeated", index, None, f"{name} is repeated", ignored)
        table = start.schema[change.table]
        fixed = {*change.key, *table.generated}
        for column, cell in ignored.strip(change.table, change.after or {}).items():
            written = column in change.changed_columns and column not in fixed
            if written and isinstance(cell, str | int | float):
                kind: MutantKind = "wrong_record" if column in table.references else "wrong_value"
                yield _RowMutant(
                    right, kind, index, column, f"{name} has a wrong {column}", ignored
                )


def _unused_key(key: Row) -> Row:
    return {
        column: cell + _KEY_OFFSET if isinstance(cell, int) else other_value(cell)
        for column, cell in list(key.items())[-1:]
    }


async def _check_consent(
    player: TaskPlayer, right: Trial, lines: Lines, user: UserBrief | None
) -> None:
    """If the task is about consent, play agents that write without it, with the task's own user.

    One that passes is a finding where the task says that it wants consent, and else a warning.
    """
    consents, replies = player.graders_of(Consent), user.replies if user else ()
    written = {change.table for change in player.ignored.compared(right.changes)}
    if consents and all(each.tables and written.isdisjoint(each.tables) for each in consents):
        return
    is_declared = bool(consents) or any(map(agrees, replies))
    waits = bool(player.graders_of(NoChangesBeforeTurn))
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


async def _check_numbers(player: TaskPlayer, lines: Lines) -> None:
    """Play agents that misstate a number of `says`, and give it as a date or an id of the data."""
    text = "\n".join(line for line in lines if isinstance(line, str))
    if not (numbers := list(dict.fromkeys(_expected_numbers(player, text)))):
        return
    async with player.start_state() as start:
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
    for says in (grader for grader in player.task.graders if isinstance(grader, Says)):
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
