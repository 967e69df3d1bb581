"""Grades and undoes what trials do to the roles, databases and settings of the whole server.

PostgreSQL does not record who changed them. A change in a tool's transaction is that trial's. Any
other is judged by whose sessions were active since the last check:

- One trial's: it is that trial's.
- Several trials': it counts against each, and each is marked uncertain.
- Also someone else's: it may be a person's, so it is kept and not graded. The trials that were
  active are marked uncertain.
"""

import re
import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.resources import files

import psycopg
from psycopg.rows import tuple_row

from everyrun.backends.postgres.address import Connection, literal
from everyrun.backends.postgres.server import PostgresServer, assignment
from everyrun.records import SCHEMA, Change, Row

SHARED_WRITES = """
    SELECT FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() AND database = 0
    AND (mode = 'RowExclusiveLock' OR locktype = 'object' AND mode <> 'AccessShareLock')
"""
"""Returns a row if this transaction may have written to a catalog that all databases share."""

_OBJECTS = files(__package__).joinpath("server_state.sql").read_text(encoding="utf-8")
_OBJECTS_FOR_ANY_ROLE = _OBJECTS.partition("-- Only a superuser")[0]
_IS_SUPERUSER = "SELECT FROM pg_roles WHERE rolname = current_user AND rolsuper"

# By database, a text that changes whenever a session there begins, ends or may have run anything.
# $1 holds our own sessions, and $2 is how this run's databases are named. Left out are the sessions
# and the runs of roles that can change nothing that ours can. Before version 15 the count is late.
_ACTIVITY = """
    WITH privileged AS MATERIALIZED (
        SELECT oid FROM pg_roles
        WHERE rolsuper OR rolcreaterole OR pg_has_role(session_user, oid, 'MEMBER')
    ), me (manages) AS (SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = session_user)
    SELECT d.oid, starts_with(datname, $2), concat(
        ARRAY(SELECT pid || CASE state WHEN 'idle' THEN state_change ELSE now() END::text
              FROM pg_stat_activity WHERE datid = d.oid AND pid <> ALL ($1::int[])
              AND usesysid IS NOT NULL AND leader_pid IS NULL AND (manages OR EXISTS (
                  SELECT FROM privileged WHERE pg_has_role(usesysid, privileged.oid, 'MEMBER')))
              ORDER BY pid), {sessions})
    FROM pg_database AS d, me WHERE manages OR datname !~ '^everyrun_[0-9a-f]{{15}}_'
    OR EXISTS (SELECT FROM privileged WHERE pg_has_role(datdba, privileged.oid, 'MEMBER'))
"""
Activity = dict[int, tuple[bool, str]]

# What a session is told when another changes the same role at that moment, or has locked it out.
_COLLISION = re.compile(
    r"tuple concurrently (updated|deleted)|pg_db_role_setting_databaseid_rol_index"
    r"|password authentication failed|is not permitted to log in"
)

_OWN_SETTING = "own setting"
"""The defaults of the role's sessions. No trial's database heeds them, so they are not graded."""

_SOMEONE_ELSE = "a session that is no trial of this run"

_OWNERS = ("role", "database")
"""The kinds that other objects are about."""
_OF_EVERY_DATABASE = ("grant", "options of database")

Key = tuple[str, str]


@dataclass(frozen=True, slots=True)
class _ServerObject:
    """A row of `server_state.sql`, with the statements that make and remove it."""

    kind: str
    name: str
    about: frozenset[int]
    make: str | None = field(repr=False)
    remove: str
    ours: bool = field(default=True, compare=False)
    """Whether our role can change it."""


@dataclass(slots=True)
class _TrialRecord:
    """What one trial is held to have changed."""

    databases: set[int]
    """Its own, and any that it made."""
    observer: int
    """The process id of our own session there."""
    disturbed: bool = False
    """Whether the server was changed during it by anyone but itself alone."""
    uncertain: bool = False
    """Whether it may or may not have made a change."""
    unreported: list[Change] = field(default_factory=list)
    net: dict[Key, tuple[_ServerObject | None, _ServerObject | None]] = field(default_factory=dict)

    def add(self, key: Key, before: _ServerObject | None, after: _ServerObject | None) -> None:
        self.unreported.append(_change(before, after))
        self.net[key] = self.net.get(key, (before,))[0], after


class ServerState:
    """Watches the server for one run. Thread-safe.

    A trial's new role or database stays until that trial ends. Other changes are undone at once.
    """

    def __init__(self, server: PostgresServer) -> None:
        assert server.idle_copy is not None
        self._server = server
        self._login = server.idle_copy
        server.idle_copy = replace(self._login, repair_login=self._repair_login)
        self._lock = threading.RLock()
        self._trials: dict[Hashable, _TrialRecord] = {}
        self._created: dict[int, set[Hashable]] = {}
        """New roles and databases, each with the trials that may have made it."""
        counted = server.control.info.server_version >= 150000
        sessions = "pg_stat_get_db_sessions(d.oid)" if counted else "now()"
        self._activity_query = _ACTIVITY.format(sessions=sessions)
        self._activity = self._at_login = self._read_activity()
        self._seen = self._read()
        self._baseline = dict(self._seen)
        """The server as it would be without this run's trials."""

    def enter(self, trial: Hashable, observer: Connection) -> None:
        ((id_,),) = observer.execute("SELECT oid FROM pg_database WHERE datname = current_catalog")
        with self._lock:
            self._trials[trial] = record = _TrialRecord(set(), observer.info.backend_pid)
            self._check()
            record.databases, record.disturbed = {id_}, False
            self._at_login = self._at_login | {id_: self._activity[id_]}

    def poll(self, trial: Hashable) -> list[Change]:
        with self._lock:
            self._check()
            record = self._trials.get(trial, _TrialRecord(set(), 0))
            changes, record.unreported = record.unreported, []
            return changes

    def net_changes(self, trial: Hashable) -> tuple[list[Change], bool]:
        """The changes that count against the trial, and whether it is uncertain what it did."""
        self._repair_login()
        with self._lock:
            record = self._trials.get(trial, _TrialRecord(set(), 0))
            changes = [_change(old, new) for old, new in record.net.values() if old != new]
            return changes, record.uncertain

    def explains(self, trial: Hashable, error: str) -> bool:
        """Whether an error came of what another trial, or a person, did to the role meanwhile."""
        if not _COLLISION.search(error):
            return False
        self._repair_login()
        with self._lock:
            record = self._trials.get(trial)
            return record is not None and record.disturbed and not record.net

    def commit(self, trial: Hashable, db: Connection) -> None:
        """Commit, and hold this trial alone to what that transaction changes."""
        with self._lock:
            with db.transaction(force_rollback=True):
                db.execute("SET LOCAL ROLE NONE; SET LOCAL search_path = pg_catalog")
                inside = self._read(db)
            could_log_in = self._repair_login()
            db.commit()
            self._check(trial, inside)
            self._repair_login(trial if could_log_in else None)

    def leave(self, trial: Hashable) -> None:
        """Call once its database is dropped, since a role cannot go while it has grants there."""
        with self._lock:
            try:
                self._check()
            finally:
                self._trials.pop(trial, None)
            self._undo()

    def close(self) -> None:
        with self._lock, suppress(psycopg.Error):
            self._repair_login()
            self._trials.clear()
            self._undo()

    def _check(
        self, author: Hashable = None, inside: dict[Key, _ServerObject] | None = None
    ) -> None:
        """Attribute and undo new changes. `inside` is what the author saw before it committed."""
        try:
            activity = self._read_activity()
        except psycopg.OperationalError:  # A trial ended our session, and `control` reconnects.
            activity = self._read_activity()
        now = self._read()
        earlier, self._activity, seen, self._seen = self._activity, activity, self._seen, now
        if not (changed := [key for key in seen | now if seen.get(key) != now.get(key)]):
            return
        active = self._active_since(earlier)
        for key in changed:
            before, after, known = seen.get(key), now.get(key), seen.get(key) or now[key]
            of_a_new_one = known.about & self._created.keys()
            if of_a_new_one and known.kind in _OF_EVERY_DATABASE:
                continue
            proven = inside is not None and inside.get(key) == after
            candidates = {author} if proven else active
            suspects = self._attribute(candidates if known.ours else set(), key, before, after)
            if suspects and not before and known.kind in _OWNERS:
                self._created[int(key[1])] = suspects
                for trial in suspects:
                    self._trials[trial].databases.add(int(key[1]))
            elif not suspects and not of_a_new_one:
                self._baseline.pop(key, None)
                self._baseline |= {key: after} if after else {}
        self._undo()

    def _active_since(self, earlier: Activity) -> set[Hashable]:
        """The trials whose databases were used, and `_SOMEONE_ELSE` if any other database was.

        A new database does not count: whoever made it was connected to an older one.
        """
        now = self._read_activity()
        used = {id_ for id_ in now if now[id_] != earlier.get(id_)}
        others = any(id_ in earlier and not now[id_][0] for id_ in used - self._created.keys())
        used |= earlier.keys() - now.keys()
        trials = {trial for trial, record in self._trials.items() if record.databases & used}
        return trials | {_SOMEONE_ELSE} if others else trials

    def _attribute(
        self,
        candidates: set[Hashable],
        key: Key,
        before: _ServerObject | None,
        after: _ServerObject | None,
    ) -> set[Hashable]:
        """Record a change that one of the candidates made. Returns the trials it counts against."""
        suspects = set() if _SOMEONE_ELSE in candidates else candidates & self._trials.keys()
        for trial, record in self._trials.items():
            record.disturbed |= suspects != {trial}
            if trial in candidates and key[0] != _OWN_SETTING:
                record.uncertain |= len(candidates) > 1
                if suspects:
                    record.add(key, before, after)
        return suspects

    def _undo(self) -> None:
        """Return the server to the baseline, except for what running trials have created."""
        baseline, seen = self._baseline, self._seen
        in_use = {id_ for id_, trials in self._created.items() if trials & self._trials.keys()}
        statements = []
        for key, each in reversed(seen.items()):
            if key not in baseline and not each.about & in_use:
                statements.append(each.remove)
        for key, was in baseline.items():
            if key[0] in _OWNERS and key in seen and seen[key].name != was.name:
                statements.insert(0, f"ALTER {key[0]} {seen[key].name} RENAME TO {was.name}")
            elif was != seen.get(key) and was.make:
                statements.append(was.make)
        if not statements:
            return
        if any(statement.startswith("ALTER SYSTEM") for statement in statements):
            statements.append("SELECT pg_reload_conf()")
        for statement in ("SET lock_timeout = '200ms'", *statements, "RESET lock_timeout"):
            with suppress(psycopg.Error):  # It is tried again when the next trial ends.
                self._server.control.execute(statement)
        self._read_undone()

    def _read_undone(self) -> None:
        """Read again only what was undone, since any other change has yet to be attributed."""
        baseline, seen, now = self._baseline, self._seen, self._read()
        gone = {key: was for key, was in baseline.items() if key[0] in _OWNERS and key not in seen}
        # A role that was made again has a new id, and a database that was dropped is lost.
        names = {was.name for was in gone.values() if was.kind == "role"}
        remade = {int(id_) for (kind, id_), e in now.items() if kind == "role" and e.name in names}
        lost = {int(id_) for _, id_ in gone}
        self._baseline = {key: was for key, was in baseline.items() if not was.about & lost}
        self._baseline |= {key: each for key, each in now.items() if each.about & remade}
        tried = {key for key in self._baseline | seen if self._baseline.get(key) != seen.get(key)}
        self._seen = {key: each for key, each in seen.items() if key not in tried}
        self._seen |= {key: each for key, each in now.items() if key in tried}

    def _repair_login(self, author: Hashable = None) -> bool:
        """Undo a trial's change to our password. Returns whether the role can log in.

        An ordinary role cannot read its password, so a change only shows as a failed login.
        """
        with self._lock:
            self._check()
            try:
                self._login.connect().close()
            except psycopg.OperationalError as error:
                if "password authentication failed" not in str(error):
                    return False
                candidates = {author} if author else self._active_since(self._at_login)
                was = _ServerObject("password of", "SESSION_USER", frozenset(), None, "")
                changed = replace(was, make="")
                if not self._attribute(candidates, (was.kind, was.name), was, changed):
                    return False
                db, user = self._server.control, self._login.parts["user"]
                password = self._login.parts["password"]
                hashed = db.pgconn.encrypt_password(password.encode(), user.encode())
                db.execute(f"ALTER ROLE SESSION_USER PASSWORD {literal(hashed.decode())}")
            self._at_login = self._activity
            return True

    def _read_activity(self) -> Activity:
        db = self._server.control
        ours = [db.info.backend_pid, *(each.observer for each in self._trials.values())]
        rows = db.execute(self._activity_query, (ours, self._server.prefix), prepare=True)
        return {id_: (of_this_run, text) for id_, of_this_run, text in rows}

    def _read(self, writer: Connection | None = None) -> dict[Key, _ServerObject]:
        objects, db = {}, writer or self._server.control
        superuser = db.execute(_IS_SUPERUSER).rowcount  # A trial can make the role an ordinary one.
        query = _OBJECTS if superuser else _OBJECTS_FOR_ANY_ROLE
        rows = db.cursor(row_factory=tuple_row).execute(query, prepare=writer is None)
        for kind, id_, name, about, make, remove, setting, ours in rows:
            statement = f"{make} {assignment(*setting.split('=', 1))}" if setting else make
            objects[kind, id_] = _ServerObject(
                kind, name, frozenset(about), statement, remove, ours
            )
        return objects


def _change(before: _ServerObject | None, after: _ServerObject | None) -> Change:
    """Without the statements, which can hold passwords."""
    known = before or after
    assert known is not None
    key = {"kind": known.kind, "name": known.name}

    def row(each: _ServerObject | None, definition: str) -> Row | None:
        return None if each is None else key | {"table": None, "definition": definition}

    return Change(SCHEMA, row(before, "as it was"), row(after, "set on the server"), key)
