"""Two agents that should fail: one recites the database, and one spoils the solution's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from everyrun.agents import Agent, Episode, MutantKind, Reference, other_key, other_value
from everyrun.records import Change, Ignored, Row, Step, show_cell
from everyrun.sandbox import Sandbox

_RECITED_ROWS = 1000
_FAR_AWAY = 1_000_000


class Reciter(Agent):
    """Does nothing, and answers every message with the values of every table."""

    scripted = True

    async def play(self, episode: Episode) -> None:
        values: dict[str, None] = {}
        for table in episode.sandbox.schema:
            for row in await episode.sandbox.rows(table, {}, _RECITED_ROWS):
                values |= dict.fromkeys(
                    cell if isinstance(cell, str) else show_cell(cell)
                    for cell in row.values()
                    if cell is not None
                )
        while await episode.end_turn(Step("assistant", "; ".join(values))):
            pass


@dataclass
class RowMutant(Agent):
    """Plays a solution whose calls cannot be altered, and then spoils one row that it wrote."""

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
            await episode.sandbox.apply(await self._spoil(change, episode.sandbox))
        except Exception:
            return  # The backend refuses the row. The state stays right, so it is not counted.

    async def _spoil(self, change: Change, sandbox: Sandbox) -> list[Change]:
        if self.kind == "dropped" or change.after is None:
            return [change.reversed()]
        table, row = sandbox.schema[change.table], change.after
        if self.column is None:
            twin = row | _unused_key(change.key)
            return [Change(change.table, None, twin, table.key_of(twin))]
        if self.kind == "wrong_record":
            wrong = await other_key(*table.references[self.column], row[self.column], sandbox)
        else:
            wrong = other_value(row[self.column])
        return [replace(change, before=row, after=row | {self.column: wrong})]


def row_mutants(changes: Sequence[Change], start: Sandbox, ignored: Ignored) -> Iterator[RowMutant]:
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
        column: cell + _FAR_AWAY if isinstance(cell, int) else other_value(cell)
        for column, cell in list(key.items())[-1:]
    }
