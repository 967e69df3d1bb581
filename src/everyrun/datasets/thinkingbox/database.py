"""A trial's servers as its database. All that is known of their state is what they report."""

import asyncio
from collections.abc import Callable, Sequence

from everyrun.backends import NoDatabase
from everyrun.datasets.thinkingbox.effects import Effects
from everyrun.datasets.thinkingbox.session import Session, answered_calls
from everyrun.records import Change, InfrastructureError, InputError, Row, Trial


class ReportedDatabase(NoDatabase):
    def __init__(self, session: Session, watched: Callable[[], bool]) -> None:
        """Asking for effects costs more than most calls, so it is only polled if `watched`."""
        self.session = session
        self._watched = watched
        self._loop = asyncio.get_running_loop()
        self._polled: Effects | None = None
        self._played = False

    def poll(self) -> list[Change]:
        if not self._watched():
            return []
        earlier, self._polled = self._polled, self._effects()
        return self._polled.changes_since(earlier) if earlier else []

    def net_changes(self) -> list[Change]:
        self._played = True
        return self._effects().changes

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        rows = self._effects().end.get(table, [])
        return [row for row in rows if all(row.get(c) == where[c] for c in where)][:limit]

    def apply(self, changes: Sequence[Change]) -> None:
        raise InputError(
            "a ThinkingBox server cannot take a write back. The only fault for it is lost_reply."
        )

    async def effects_of(self, trial: Trial) -> Effects:
        """For a stored trial, its calls are made again, and must change the very same rows."""
        if self._played:
            return await self.session.effects()
        own_steps = trial.steps[first_own_step(trial, self.session) :]
        shown = {tool.name for tool in self.session.tools}
        for call in answered_calls(own_steps, failed=True):
            if call.name in shown:
                await self.session.call(call.name, call.arguments)
        effects = await self.session.effects()
        if effects.changes != trial.changes:
            raise InfrastructureError(
                "This trial cannot be regraded: made again, its calls changed other rows than they "
                "did then. The server draws ids or reads a clock, or has changed. Run it again."
            )
        self._played = True
        return effects

    def _effects(self) -> Effects:
        return asyncio.run_coroutine_threadsafe(self.session.effects(), self._loop).result()


def first_own_step(trial: Trial, session: Session) -> int:
    """The index of the request, which follows the system message and the history."""
    return (trial.steps[0].role == "system") + len(session.world.rules.history)
