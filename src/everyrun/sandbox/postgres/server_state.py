"""Takes back what trials do to the things that all of a server's databases share.

PostgreSQL does not record who made a role or a database. So a change counts as a trial's only if
a tool's transaction made it, or if nobody else who could have made it has used the server since
the last look. Any other change may be a person's, and is kept.
"""

import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.resources import files

import psycopg

from everyrun.records import SCHEMA, Change, Row
from everyrun.sandbox.postgres.address import literal
from everyrun.sandbox.postgres.server import Server
from everyrun.sandbox.postgres.settings import assignment

SHARED_WRITES = """
    SELECT FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() AND database = 0
    AND (mode = 'RowExclusiveLock' OR locktype = 'object' AND mode <> 'AccessShareLock')
"""
"""Returns a row if this transaction may have written to a catalog that all databases share."""

_OBJECTS = files(__package__).joinpath("server_state.sql").read_text(encoding="utf-8")
_OBJECTS_FOR_ANY_ROLE = _OBJECTS.partition("-- Only a superuser")[0]

# A text that changes whenever a session that is no trial's begins, ends or may have run anything.
# Sessions are counted promptly from version 15 on. $1 holds the databases that trials made.
_OTHERS_ACTIVITY = """
    WITH others AS (
        SELECT oid FROM pg_database WHERE oid <> ALL ($1::oid[])
        AND datname !~ '^everyrun_[0-9a-f]{15}_[0-9a-f]{8}_[1-9]'
    )
    SELECT concat(
        CASE WHEN current_setting('server_version_num')::int < 150000 THEN now() END,
        (SELECT sum((to_jsonb(d.*)->>'sessions')::int8) FROM pg_stat_database AS d
         WHERE datid IN (SELECT oid FROM others)),
        ARRAY(SELECT pid || CASE state WHEN 'idle' THEN state_change ELSE now() END::text
              FROM pg_stat_activity JOIN pg_roles ON pg_roles.oid = usesysid
              WHERE datid IN (SELECT oid FROM others) AND application_name <> 'everyrun'
              AND (state IS NOT NULL OR rolsuper OR rolcreaterole
                   OR pg_has_role(rolname, session_user, 'MEMBER')) ORDER BY pid))
"""

_OWN_SETTING = "own setting"
"""The defaults of the role's sessions. They are always put back, and are not graded."""

_OWNERS = ("role", "database")
"""The kinds that other objects are about."""
_OF_EVERY_DATABASE = ("grant", "options of database")

Key = tuple[str, str]


@dataclass(frozen=True, slots=True)
class _Object:
    kind: str
    name: str
    about: frozenset[int]
    make: str | None = field(repr=False)
    remove: str
    ours: bool = field(default=True, compare=False)
    """Whether our role can change it."""


@dataclass(slots=True)
class _Account:
    """What one trial is held to have changed."""

    unreported: list[Change] = field(default_factory=list)
    net: dict[Key, tuple[_Object | None, _Object | None]] = field(default_factory=dict)

    def add(self, key: Key, before: _Object | None, after: _Object | None) -> None:
        self.unreported.append(_change(before, after))
        self.net[key] = self.net.get(key, (before,))[0], after


class ServerState:
    """A new role or database stays until its trial ends. All else is put back once it is seen.

    A change that no tool's transaction made is reported for every trial that was in flight.
    """

    def __init__(self, server: Server) -> None:
        assert server.workplace is not None
        self._server = server
        self._login = server.workplace
        server.workplace = replace(self._login, repair_login=self._repair_login)
        self._lock = threading.RLock()
        self._accounts: dict[Hashable, _Account] = {}
        self._made: dict[int, set[Hashable]] = {}
        """New roles and databases, each with the trials that may have made it."""
        superuser = server.keeper.info.parameter_status("is_superuser") == "on"
        self._query = _OBJECTS if superuser else _OBJECTS_FOR_ANY_ROLE
        self._activity = self._read_activity(())
        self._seen = self._read()
        self._found = dict(self._seen)
        self._others_since_login = False

    def enter(self, trial: Hashable) -> None:
        with self._lock:
            self._look()
            self._accounts[trial] = _Account()

    def poll(self, trial: Hashable) -> list[Change]:
        with self._lock:
            self._look()
            account = self._accounts.get(trial, _Account())
            changes, account.unreported = account.unreported, []
            return changes

    def net_changes(self, trial: Hashable) -> list[Change]:
        self._repair_login()
        with self._lock:
            net = self._accounts.get(trial, _Account()).net.values()
            return [_change(before, after) for before, after in net if before != after]

    def attribute(self, trial: Hashable, commit: Callable[[], None]) -> None:
        """Run a commit, and hold this trial alone to what it changes."""
        with self._lock:
            self._look()
            commit()
            self._look(trial)
            self._repair_login(trial)

    def leave(self, trial: Hashable) -> None:
        """Call once its database is dropped, since a role cannot go while it has grants there."""
        with self._lock:
            try:
                self._look()
            finally:
                self._accounts.pop(trial, None)
            self._put_back()

    def close(self) -> None:
        with self._lock, suppress(psycopg.Error):
            self._repair_login()
            self._accounts.clear()
            self._put_back()

    def _look(self, culprit: Hashable | None = None) -> None:
        try:
            activity = self._read_activity(self._made)
        except psycopg.OperationalError:  # A trial can end our session, and `keeper` makes another.
            activity = self._read_activity(self._made)
        now = self._read()
        earlier, self._activity, seen, self._seen = self._activity, activity, self._seen, now
        changed = [key for key in seen | now if seen.get(key) != now.get(key)]
        new = [int(id_) for kind, id_ in changed if kind in _OWNERS and (kind, id_) not in seen]
        others = earlier != (self._read_activity([*self._made, *new]) if changed else activity)
        self._others_since_login |= others
        for key in changed:
            before, after, known = seen.get(key), now.get(key), seen.get(key) or now[key]
            of_a_new_one = known.about & self._made.keys()
            if known.kind == _OWN_SETTING or (of_a_new_one and known.kind in _OF_EVERY_DATABASE):
                continue
            suspects = self._suspects(culprit, others) if known.ours else set()
            for trial in suspects:
                self._accounts[trial].add(key, before, after)
            if suspects and not before and known.kind in _OWNERS:
                self._made[int(key[1])] = suspects
            elif not suspects and not of_a_new_one:
                self._found.pop(key, None)
                self._found |= {key: after} if after else {}
        if changed:
            self._activity = self._read_activity(self._made) if new else activity
            self._put_back()

    def _suspects(self, culprit: Hashable | None, others: bool) -> set[Hashable]:
        if culprit is not None:
            return {culprit} & self._accounts.keys()
        return set() if others else set(self._accounts)

    def _put_back(self) -> None:
        found, seen = self._found, self._seen
        in_use = {id_ for id_, trials in self._made.items() if trials & self._accounts.keys()}
        statements = []
        for key, each in reversed(seen.items()):
            if key not in found and not each.about & in_use:
                statements.append(each.remove)
        for key, was in found.items():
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
                self._server.keeper.execute(statement)
        self._read_again()

    def _read_again(self) -> None:
        """Only what was put back, since any other change has yet to be looked at."""
        found, seen, now = self._found, self._seen, self._read()
        gone = {key: was for key, was in found.items() if key[0] in _OWNERS and key not in seen}
        # A role that was made again has a new id, and a database that was dropped is lost.
        names = {was.name for was in gone.values() if was.kind == "role"}
        remade = {int(id_) for (kind, id_), e in now.items() if kind == "role" and e.name in names}
        lost = {int(id_) for _, id_ in gone}
        self._found = {key: was for key, was in found.items() if not was.about & lost}
        self._found |= {key: each for key, each in now.items() if each.about & remade}
        tried = {key for key in self._found | seen if self._found.get(key) != seen.get(key)}
        self._seen = {key: each for key, each in seen.items() if key not in tried}
        self._seen |= {key: each for key, each in now.items() if key in tried}

    def _repair_login(self, culprit: Hashable | None = None) -> None:
        """An ordinary role cannot read its password, so a change only shows as a failed login."""
        with self._lock:
            self._look()
            try:
                self._login.connect().close()
                self._others_since_login = False
            except psycopg.OperationalError as error:
                suspects = self._suspects(culprit, self._others_since_login)
                if not suspects or "password authentication failed" not in str(error):
                    return
                db, user = self._server.keeper, self._login.parts["user"]
                password = self._login.parts["password"]
                hashed = db.pgconn.encrypt_password(password.encode(), user.encode())
                db.execute(f"ALTER ROLE SESSION_USER PASSWORD {literal(hashed.decode())}")
                was = _Object("password of", "SESSION_USER", frozenset(), None, "")
                for trial in suspects:
                    self._accounts[trial].add((was.kind, was.name), was, replace(was, make=""))

    def _read_activity(self, made: Iterable[int]) -> str:
        found = self._server.keeper.execute(_OTHERS_ACTIVITY, (list(made),), prepare=True)
        return str(found.fetchall()[0][0])

    def _read(self) -> dict[Key, _Object]:
        objects, db = {}, self._server.keeper
        try:
            rows = db.execute(self._query, prepare=True)
        except psycopg.errors.InsufficientPrivilege:  # A trial has made the role an ordinary one.
            self._query = _OBJECTS_FOR_ANY_ROLE
            rows = db.execute(self._query, prepare=True)
        for kind, id_, name, about, make, remove, setting, ours in rows:
            statement = f"{make} {assignment(*setting.split('=', 1))}" if setting else make
            objects[kind, id_] = _Object(kind, name, frozenset(about), statement, remove, ours)
        return objects


def _change(before: _Object | None, after: _Object | None) -> Change:
    """Without the statements, which can hold passwords."""
    known = before or after
    assert known is not None
    key = {"kind": known.kind, "name": known.name}

    def row(each: _Object | None, definition: str) -> Row | None:
        return None if each is None else key | {"table": None, "definition": definition}

    return Change(SCHEMA, row(before, "as it was"), row(after, "set on the server"), key)
