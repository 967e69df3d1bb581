"""For a task with no solution: an agent that writes the expected rows and says the phrases."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from everyrun.agents import Agent, Episode
from everyrun.checking.player import TaskPlayer
from everyrun.checking.stand_in_rows import StandInRows
from everyrun.grading import (
    AnyOf,
    Calls,
    Consent,
    ExactChanges,
    Matcher,
    NoChangesBeforeTurn,
    Says,
    each_grader,
)
from everyrun.records import (
    Change,
    Grader,
    InputError,
    Reply,
    Step,
    ToolCall,
    Trial,
    UserBrief,
)

Lines = Sequence[ToolCall | str | list[Change]]
"""A script that can also write rows, with no tool."""

_DECIDED_BY_ROWS = {"changes", "says", "never_says", "consent", "no_changes_before_turn"}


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


async def play_stand_in(player: TaskPlayer) -> tuple[RowAgent, Trial] | None:
    """The stand-in and its trial, if it passes. The player is left with the checks that it meets.

    So no mutant is caught for a call that the stand-in does not make either.
    """
    task, result = player.fixture.task, player.result
    chosen = list(_first_alternatives(task.graders))
    expected = next((each for each in chosen if isinstance(each, ExactChanges)), None)
    if expected is None:
        return None
    async with player.fixture.suite.environment.open(task, player.options.limits) as sandbox:
        rows = StandInRows(sandbox, player.ignored)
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
    result.unchecked += ["calls"] * any(isinstance(g, Calls) for g in each_grader(task.graders))
    result.unchecked += [f"{table}.{column}" for table, column in sorted(rows.unmet)]
    player.use(user=user, graders=_changed(task.graders, lambda each: _within(each, rows)))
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
        player.use(graders=tuple(g for g in player.fixture.task.graders if g.name not in names))
        trial = await player.play_right(agent)
    return (agent, trial) if trial.outcome == "passed" and "any_of" not in names else None


def _user_answers(player: TaskPlayer, consents: Sequence[Consent], rows: Sequence[Change]) -> bool:
    """Whether the task's user can give the answer that it waits for. If not, that is a finding."""
    user = player.fixture.task.user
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
    return _changed(graders, lambda grader: None if isinstance(grader, Calls) else grader)


def _within(grader: Grader, rows: StandInRows) -> Grader | None:
    """The part of an expectation that those rows can meet."""
    if not isinstance(grader, ExactChanges):
        return None if isinstance(grader, Calls) else grader

    def loosened(change: Change) -> Change:
        free = {n: Matcher("$any", True) for table, n in rows.unmet if table == change.table}
        return replace(change, after=change.after and change.after | free)

    return replace(grader, expected=list(map(loosened, grader.expected)))


def _changed(
    graders: Sequence[Grader], change: Callable[[Grader], Grader | None]
) -> tuple[Grader, ...]:
    """Each changed, or left out for None. An alternative with nothing left is met."""
    kept: list[Grader | None] = []
    for grader in graders:
        if isinstance(grader, AnyOf):
            left = [_changed(each, change) for each in grader.alternatives]
            kept.append(AnyOf(left) if all(left) else None)
        else:
            kept.append(change(grader))
    return tuple(filter(None, kept))
