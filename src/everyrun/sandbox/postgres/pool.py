"""Keeps used copies for later trials, once they equal the template again."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import psycopg

from everyrun.sandbox.postgres.address import Address
from everyrun.sandbox.postgres.doubts import Census, read_estimates
from everyrun.sandbox.postgres.log import read_log
from everyrun.sandbox.postgres.server import Server
from everyrun.sandbox.postgres.tracker import Template
from everyrun.sandbox.postgres.undo import Inexact, Undo


@dataclass(frozen=True, slots=True)
class Clean:
    """A database, as it was when it last equalled the template."""

    address: Address
    template: Template
    estimates: str


class Pool:
    """An idle copy holds no connection. There are never more copies than were once in use."""

    def __init__(
        self,
        server: Server,
        source: Address,
        settings: Mapping[str, str],
        template: Template,
        undo: Undo | None,
    ) -> None:
        self._server = server
        self._source = source
        self._settings = settings
        self._template = template
        self._idle: deque[Clean] = deque()
        self._undo: tuple[Census, Undo] | None = None
        # Made now, so that a template that cannot be copied is found before any trial.
        self.original = server.create(source, settings)
        """A copy that no trial uses: a connection to the template would block copying."""
        with self.original.open() as db:
            self._estimates = read_estimates(db)
            # A table that we may not read could be written unseen.
            with suppress(psycopg.errors.InsufficientPrivilege):
                if undo:
                    census = Census(db, template.layouts.values(), template.reading.snapshot)
                    self._undo = census, undo

    def take(self) -> Clean:
        try:
            return self._idle.pop()
        except IndexError:
            address = self._server.create(self._source, self._settings)
            return Clean(address, self._template, self._estimates)

    def give_back(self, used: Clean) -> None:
        """Drops the copy if there is any doubt about it."""
        address = used.address
        with suppress(psycopg.Error, Inexact):
            if self._undo and (private := self._server.reclaim(address)):
                address = private
                self._idle.append(_restore(replace(used, address=address), *self._undo))
                return
        self._server.drop(address)


def _restore(used: Clean, census: Census, undo: Undo) -> Clean:
    since = used.template.reading.snapshot
    with used.address.open() as db:
        db.execute("SET lock_timeout = '5s'; SET synchronous_commit = off")
        if read_estimates(db) != used.estimates or not census.holds(db, since):
            raise Inexact
        undo(db, since)
        template = replace(used.template, reading=read_log(db))
        return Clean(used.address, template, read_estimates(db))
