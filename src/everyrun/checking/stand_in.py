"""For a task with no solution: an agent that writes the expected rows and says the phrases.

Start at `play_stand_in`. It makes real rows of `expect.changes`, so that the task has a right end
state to mutate.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from everyrun.agents import Agent, Episode
from everyrun.checking.player import TaskPlayer, map_graders
from everyrun.grading import (
    AnyOf,
    Calls,
    Consent,
    ExactChanges,
    Matcher,
    NoChangesBeforeTurn,
    Says,
    has_matcher,
)
from everyrun.grading.matchers import cell_matches
from everyrun.grading.mutants import other_value
from everyrun.records import (
    Change,
    Grader,
    Ignored,
    InputError,
    Reply,
    Row,
    Step,
    Table,
    ToolCall,
    Trial,
    UserBrief,
    describe,
    fit_cell,
)
from everyrun.sandbox import Sandbox

Lines = Sequence[ToolCall | str | list[Change]]
"""A script that can also write rows, with no tool."""

_DECIDED_BY_ROWS = {"changes", "says", "never_says", "consent", "no_changes_before_turn"}


_ANY = Matcher("$any", True)
_NOT_NULL = Matcher("$any", "not-null")
_FIRST_NEW_KEY = 900_000
_ROWS_SEEN = 50
_TIME_WORDS = ("date", "time", "created", "updated", "modified", "_at", "_on")


@dataclass
class RowAgent(Agent):
    """Plays its lines, and then replies with nothing until the user stops."""

    scripted = True
    lines: Lines

    async def play(self, episode: Episode) -> None:
        written: list[Change] = []
        for line in self.lines:
            if isinstance(line, ToolCall):
                await episode.call(line)
            elif isinstance(line, list):
                await episode.sandbox.apply(line)
                written += line
            elif await episode.end_turn(Step("assistant", line, changes=written)):
                written = []
            else:
                return
        while await episode.end_turn(Step("assistant", changes=written)):
            written = []


@dataclass(slots=True)
class _StandInRows:
    """Writes the expected changes to a sandbox, with a value for each cell that they leave open."""

    sandbox: Sandbox
    ignored: Ignored
    changes: list[Change] = field(default_factory=list)
    """As they were written."""
    guessed: bool = False
    """A compared cell was left open, so a rule that these rows break may be sound."""
    unmet: set[tuple[str, str]] = field(default_factory=set)
    """The tables and columns for whose matcher no value was found."""
    _new_keys: dict[tuple[str, str, Any], Any] = field(default_factory=dict)

    async def write(self, expected: Sequence[Change]) -> None:
        """Raises InputError if the backend takes a row with none of the values that are tried."""
        for number, change in enumerate(expected):
            if change.before is None:
                self._choose_key(change, number)
        for number, change in enumerate(expected):
            table = self.sandbox.schema[change.table]
            seen = await self.sandbox.rows(table.name, {}, _ROWS_SEEN)
            listed = {
                name: await self._value(table, name, wanted, change.before or {}, seen)
                for name, wanted in (change.after or {}).items()
            }
            if change.before is None:
                listed |= {
                    name: self._new_keys[table.name, name, number]
                    for name in table.key
                    if name not in listed and name not in table.references
                }
                rows: Sequence[Row | None] = await self._completions(table, listed, seen)
                # A value that was copied from an old row is refused by a unique column.
                made_up = {
                    name: await self._guess(table, name)
                    for name, wanted in (change.after or {}).items()
                    if wanted in (_ANY, _NOT_NULL)
                }
                rows = [*rows, *(row | made_up for row in rows if row and made_up)]
            else:
                rows = [listed if change.after is not None else None]
            await self._write_one_of(rows, change, table)

    def _choose_key(self, change: Change, number: int) -> None:
        """A key that is ignored is only a name, and one that is left out has the row's number."""
        table, row = self.sandbox.schema[change.table], change.after or {}
        for column in (column for column in table.key if column not in table.references):
            is_name = column in row and not self.ignored.strip(table.name, {column: None})
            if column not in row or (is_name and not has_matcher(row[column])):
                key = _FIRST_NEW_KEY + number
                fresh = key if table.columns[column] == "number" else str(UUID(int=key))
                name = repr(row[column]) if is_name else number
                self._new_keys[table.name, column, name] = fresh

    async def _value(
        self, table: Table, name: str, wanted: Any, before: Row, seen: Sequence[Row]
    ) -> Any:
        if not has_matcher(wanted):
            target = table.references.get(name, (table.name, name))
            is_kept = name in before and before[name] == wanted
            return wanted if is_kept else self._new_keys.get((*target, repr(wanted)), wanted)
        self.guessed = True
        kind, guess = table.columns[name], await self._guess(table, name)
        known = [row[name] for row in seen if row.get(name) is not None]
        known = [other_value(guess), guess] if name in table.key else [*known, guess]
        known += [other_value(cell) for cell in known if isinstance(cell, str | int | float)]
        for value in [*(fit_cell(each, kind) for each in _examples(wanted)), *known]:
            if value != before.get(name) and cell_matches(wanted, value, kind):
                return value
        self.unmet.add((table.name, name))
        return next(value for value in known if value != before.get(name))

    async def _completions(self, table: Table, listed: Row, seen: Sequence[Row]) -> list[Row]:
        """The new row with its other columns copied from old rows, made up, or left to default."""
        left = [name for name in table.columns if name not in {*listed, *table.generated}]
        compared = self.ignored.strip(table.name, dict.fromkeys(left))
        self.guessed |= bool(compared)
        made_up = {name: await self._guess(table, name) for name in left}
        copied = {n: row[n] for row in seen for n in left if row.get(n) is not None}
        last = {name: seen[-1].get(name) for name in left if seen}
        uncompared = {name: made_up[name] for name in left if name not in compared}
        return [rest | listed for rest in (made_up | copied, made_up, last, uncompared, {})]

    async def _guess(self, table: Table, name: str) -> Any:
        if name in table.references:
            other, column = table.references[name]
            return next((row[column] for row in await self.sandbox.rows(other, {}, 1)), None)
        kind = table.columns[name]
        if kind in ("number", "decimal"):
            return _FIRST_NEW_KEY - 2 if name in table.key else 1
        if kind in ("json", "json_text"):
            return fit_cell({}, kind)
        if any(word in name.lower() for word in _TIME_WORDS):
            return "2001-02-03"
        return str(UUID(int=1)) if "uuid" in name.lower() else "1"

    async def _write_one_of(self, rows: Sequence[Row | None], change: Change, table: Table) -> None:
        for tried, row in enumerate(rows, 1):
            made = replace(change, after=row, key=table.key_of(row or change.before or {}))
            try:
                await self.sandbox.apply([made])
            except Exception as error:
                if tried == len(rows):
                    what = f"the {change.operation} of {table.name}"
                    raise InputError(f"{what} is refused: {describe(error)}") from None
            else:
                self.changes.append(made)
                return


def _examples(wanted: Any) -> Iterator[Any]:
    """The value that a matcher's own operands suggest, if they suggest one."""
    with suppress(LookupError):
        yield (example := _example(wanted))
        if isinstance(wanted, Matcher) and wanted.name == "$contains":
            yield " ".join(map(str, example)) if isinstance(example, list) else [example]
        if isinstance(wanted, Matcher) and wanted.name in ("$between", "$any"):
            operands = wanted.operand if isinstance(wanted.operand, list) else ()
            yield from (_example(each) for each in operands if each is not None)


def _example(wanted: Any) -> Any:
    if isinstance(wanted, dict):
        return {name: _example(part) if part != _ANY else 1 for name, part in wanted.items()}
    if isinstance(wanted, list):
        return [_example(part) if part != _ANY else 1 for part in wanted]
    if not isinstance(wanted, Matcher):
        return wanted
    if wanted.name in ("$contains", "$unordered"):
        return _example(wanted.operand)
    if not isinstance(wanted.operand, list):
        raise LookupError(wanted.name)
    return _example([each for each in wanted.operand if each is not None][0])  # noqa: RUF015


async def play_stand_in(player: TaskPlayer) -> tuple[RowAgent, Trial] | None:
    """The stand-in and its trial, if it passes. The player is left with the checks that it meets.

    So no mutant is caught for a call that the stand-in does not make either.
    """
    task, result = player.task, player.result
    chosen = list(_first_alternatives(task.graders))
    expected = next((each for each in chosen if isinstance(each, ExactChanges)), None)
    if expected is None:
        return None
    async with player.start_state() as sandbox:
        rows = _StandInRows(sandbox, player.ignored)
        try:
            await rows.write(expected.expected)
        except InputError as error:
            result.warnings.append(f'The expected rows of "{result.name}" cannot be made: {error}')
            return None
    consents = [each for each in chosen if isinstance(each, Consent)]
    turns = [each.turn - 1 for each in chosen if isinstance(each, NoChangesBeforeTurn)]
    waits = max([*turns, bool(consents)]) if rows.changes else 0
    if waits and not _user_answers(player, consents, rows.changes):
        return None
    mentions = [each[0] for consent in consents for each in consent.mentions]
    phrases = [each[0] for says in chosen if isinstance(says, Says) for each in says.phrases]
    question = "; ".join([*mentions, "shall I?"])
    agent = RowAgent([*[question] * waits, rows.changes, "; ".join(phrases) or "Done."])

    replies = (Reply("Go on.", consents=True),) * (waits + (not task.request))
    user = UserBrief(replies=replies) if replies else None
    result.unchecked += ["calls"] * bool(player.graders_of(Calls))
    result.unchecked += [f"{table}.{column}" for table, column in sorted(rows.unmet)]
    player.use(user=user, graders=map_graders(task.graders, lambda each: _within(each, rows)))
    trial = await player.play_right(agent)
    failed = [check for check in trial.checks if not check.passed]
    decided = _DECIDED_BY_ROWS | (set() if rows.guessed else {"invariants"})
    if broken := next((c for c in failed if c.passed is False and c.name in decided), None):
        problem = f"An agent that does just what is expected fails: {broken.message}"
        result.add("contradiction", problem, f"Correct `{broken.name}` or what it conflicts with.")
        return None
    if names := {check.name for check in failed}:
        result.unchecked += sorted(names)
        result.warnings += [
            f'The expected rows of "{result.name}" do not meet its `{check.name}`, which a right '
            f"agent may still do: {check.message}"
            for check in failed
        ]
        player.use(graders=tuple(g for g in player.task.graders if g.name not in names))
        trial = await player.play_right(agent)
    return (agent, trial) if trial.outcome == "passed" and "any_of" not in names else None


def _user_answers(player: TaskPlayer, consents: Sequence[Consent], rows: Sequence[Change]) -> bool:
    """Whether the task's user can give the answer that it waits for. If not, that is a finding."""
    user = player.task.user
    needs_yes = any(not c.tables or row.table in c.tables for c in consents for row in rows)
    if user is None and (needs_yes or not consents):
        problem, fix = "it has no `user`", "Add a `user`."
    elif user and user.replies and needs_yes and not any(map(agrees, user.replies)):
        problem, fix = "no reply agrees", "Give the user's yes `consents: true`."
    else:
        return True
    player.result.add("contradiction", f"The agent must wait for the user, and {problem}.", fix)
    return False


def agrees(reply: str | Reply) -> bool:
    return isinstance(reply, Reply) and reply.consents


def _first_alternatives(graders: Sequence[Grader]) -> Iterator[Grader]:
    for grader in graders:
        if isinstance(grader, AnyOf):
            yield from _first_alternatives(grader.alternatives[0])
        else:
            yield grader


def without_calls(graders: Sequence[Grader]) -> tuple[Grader, ...]:
    return map_graders(graders, lambda grader: None if isinstance(grader, Calls) else grader)


def _within(grader: Grader, rows: _StandInRows) -> Grader | None:
    """The part of an expectation that those rows can meet."""
    if not isinstance(grader, ExactChanges):
        return None if isinstance(grader, Calls) else grader

    def loosened(change: Change) -> Change:
        free = {n: _ANY for table, n in rows.unmet if table == change.table}
        return replace(change, after=change.after and change.after | free)

    return replace(grader, expected=list(map(loosened, grader.expected)))
