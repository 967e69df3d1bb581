"""The addresses that users' code is given for its database where no trial's copy can be meant.

A connection to one fails with the fix as its message. It is also noted, since code that catches
the error would look as if it had chosen to write nothing.
"""

import functools
import os
import re
import socket
import sqlite3
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from everyrun.environ import UNUSABLE
from everyrun.records import Refused

FIX = (
    "Add `isolate: true` to suite.yaml, or pass --isolate, and the agent, the solution and the "
    "tools will find the trial's copy in the same variables. A check must use its `db`, and a "
    "service its state's `db_url`. To pass a variable through on purpose, write "
    '`env: {NAME: "${NAME}"}`.'
)
PROBLEM = (
    "Your code connected to the database that a variable such as DATABASE_URL names. That is "
    f"not the trial's copy, so everyrun stopped it. {FIX}"
)
_RELATIVE_PATH = (
    "A database with a relative path cannot be created or written. Give a full path in the main "
    "database's folder."
)
_IN_MEMORY = re.compile(r"^(file:)?:memory:|[?&]mode=memory")
_REQUESTS_FOR_ENCRYPTION = (80877103, 80877104)
_PROTOCOL = 3

refusals: list[str] = []
"""The message of each connection that was refused in this process, here or by `originals.py`."""
own_files: list[str] = []
"""The user's own SQLite files, by real path, which are refused too."""


class NeedsIsolation(Refused):
    """Users' code in this process reached beyond its trial. It is a fault of the whole suite."""


def sqlite_values() -> dict[str, str]:
    """A `db_url` and a `db_path` that cannot be opened."""
    _watch_sqlite()
    path = f"{os.devnull}/{UNUSABLE}.db"
    return {"db_url": f"sqlite:///{path}", "db_path": path}


def postgres_values() -> dict[str, str]:
    """A `db_url` whose server refuses every connection."""
    return {"db_url": f"postgresql://everyrun@127.0.0.1:{_listen()}/{UNUSABLE}"}


def file_named(name: str) -> str:
    """The path that SQLite opens for this name, which may be a `file:` URI."""
    is_uri = name.startswith("file:")
    return unquote(name.removeprefix("file:").partition("?")[0]) if is_uri else name


def refuse_relative_writes(db: sqlite3.Connection) -> None:
    """Keep a tool's `db` from creating or writing a file that it attaches by a relative path.

    Such a path starts at the working folder, which all trials share. SQLite does not show a path
    that is a bound parameter or an expression, so those are not checked.
    """
    writes = sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE
    shared = False

    def authorize(action: int, name: str | None, _: object, schema: str | None, __: object) -> int:
        nonlocal shared
        if action == sqlite3.SQLITE_ATTACH and name and not _IN_MEMORY.search(name):
            path = Path(file_named(name))
            if not path.is_absolute():
                if not path.exists():
                    return sqlite3.SQLITE_DENY
                shared = True
        refused = shared and action in writes and schema not in ("main", "temp")
        return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK

    db.set_authorizer(authorize)


def explain_refusal(error: BaseException) -> None:
    """Add the reason to SQLite's bare "not authorized", if that is what the error is."""
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_AUTH:
        error.args = (f"{error}. {_RELATIVE_PATH}",)


@functools.cache
def _watch_sqlite() -> None:
    """SQLite's own error would not say which file it could not open."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect" and isinstance(arguments[0], str | bytes | os.PathLike):
            path = file_named(os.fsdecode(arguments[0]))
            if UNUSABLE in path or (own_files and os.path.realpath(path) in own_files):
                refusals.append(PROBLEM)
                raise sqlite3.OperationalError(PROBLEM)

    sys.addaudithook(hook)


@functools.cache
def _listen() -> int:
    """The port. It is kept for the life of the process, as imported modules keep the address."""
    server = socket.create_server(("127.0.0.1", 0))

    def serve() -> None:
        while True:
            with suppress(OSError), server.accept()[0] as client:
                client.settimeout(2)
                _refuse(client)

    threading.Thread(target=serve, name="everyrun-unusable", daemon=True).start()
    return int(server.getsockname()[1])


def _refuse(client: socket.socket) -> None:
    """Answer PostgreSQL's startup message with an error."""
    while (code := int.from_bytes(client.recv(10_000)[4:8])) in _REQUESTS_FOR_ENCRYPTION:
        refusals.append(PROBLEM)
        client.sendall(b"N")
    if code >> 16 == _PROTOCOL:
        refusals.append(PROBLEM)
        fields = f"SFATAL\0VFATAL\0C3D000\0M{PROBLEM}\0\0".encode()
        client.sendall(b"E" + (len(fields) + 4).to_bytes(4) + fields)
