"""Plays mutants: wrong versions of a solution, each of which must fail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from everyrun.agents import Agent, Episode, Reference, ScriptAgent
from everyrun.checking.player import ReachedStates, TaskPlayer
from everyrun.grading.mutants import MutantKind, as_script, find_mutants, other_key, other_value
from everyrun.records import Change, Diff, Ignored, Row, Solution, Trial
from everyrun.sandbox import Sandbox

_KEY_OFFSET = 1_000_000


async def check_mutants(player: TaskPlayer, solution: Trial) -> None:
    """Play each mutant of the solution, and record a finding for each one that passes."""
    if not player.ignored.compared(solution.changes):
        return
    by_calls = await _can_be_replayed(player, solution)
    async with player.fixture.suite.environment.open(
        player.fixture.task, player.options.limits
    ) as start:
        calls = await find_mutants(solution.steps, start, solution.changes) if by_calls else []
        rows = [] if by_calls else list(_row_mutants(solution.changes, start, player.ignored))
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
    if not isinstance(player.fixture.task.solution, Solution):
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
    player.result.mutants_tried += 1
    if trial.outcome == "failed":
        player.result.mutants_caught += 1
    elif trial.outcome == "errored":
        player.add_error(f"a mutant in which {description}", trial)
    else:
        problem = f"It still passes when {description}. Unnoticed: {diffs[0]}"
        player.result.add("mutant_survives", problem, _fix(diffs[0]))
    return True


def _fix(diff: Diff) -> str:
    if diff.column is None:
        return f"List the rows of {diff.table} that change under `expect.changes`."
    column = f"{diff.table}.{diff.column}"
    return f"Give {column} in `expect.changes`. If any value is right, add it to `backend.ignore`."


@dataclass
class RowMutant(Agent):
    """An agent that plays the solution, and then undoes, repeats or alters one of its writes."""

    scripted = True
    kind: MutantKind
    index: int
    """Which of the compared changes. Its values come from this play, as ids may be random."""
    column: str | None
    description: str
    ignored: Ignored

    async def play(self, episode: Episode) -> None:
        await Reference().play(episode)
        late, net = await episode.sandbox.finish()
        episode.steps[-1].changes += late
        change = self.ignored.compared(net)[self.index]
        try:
            await episode.sandbox.apply(await self._wrong_changes(change, episode.sandbox))
        except Exception:
            return  # The backend refuses the row. The state stays right, so it is not counted.

    async def _wrong_changes(self, change: Change, sandbox: Sandbox) -> list[Change]:
        if self.kind == "dropped" or change.after is None:
            return [change.reversed()]
        table, row = sandbox.schema[change.table], change.after
        if self.column is None:
            duplicate = row | _unused_key(change.key)
            return [Change(change.table, None, duplicate, table.key_of(duplicate))]
        if self.kind == "wrong_record":
            wrong = await other_key(*table.references[self.column], row[self.column], sandbox)
        else:
            wrong = other_value(row[self.column])
        return [replace(change, before=row, after=row | {self.column: wrong})]


def _row_mutants(
    changes: Sequence[Change], start: Sandbox, ignored: Ignored
) -> Iterator[RowMutant]:
    for index, change in enumerate(ignored.compared(changes)):
        if change.table not in start.schema:
            continue  # The schema itself, or a table that the solution makes.
        name = f"the {change.operation} of {change.table}"
        yield RowMutant("dropped", index, None, f"{name} is left out", ignored)
        if change.operation == "insert":
            yield RowMutant("repeated", index, None, f"{name} is repeated", ignored)
        table = start.schema[change.table]
        for column, cell in ignored.strip(change.table, change.after or {}).items():
            written = column in change.changed_columns and column not in (
                *change.key,
                *table.generated,
            )
            if written and isinstance(cell, str | int | float):
                kind: MutantKind = "wrong_record" if column in table.references else "wrong_value"
                yield RowMutant(kind, index, column, f"{name} has a wrong {column}", ignored)


def _unused_key(key: Row) -> Row:
    return {
        column: cell + _KEY_OFFSET if isinstance(cell, int) else other_value(cell)
        for column, cell in list(key.items())[-1:]
    }
