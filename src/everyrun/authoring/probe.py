"""Loads a Django or Alembic project in its own interpreter, and describes it as JSON.

`python probe.py OUTPUT COMMAND...` starts the project's migration command, and stops it before it
connects. It reports:

- `databases`: the name or path of each database that the project would connect to;
- `tables`: by table and column, what the ORM fills in, as a `ColumnSource`;
- `migrated`: the tables that Django's `migrate` creates;
- `env`: the settings module that `manage.py` names.

It imports nothing of everyrun, and refuses every connection while the project's code runs.
"""

import contextlib
import gc
import importlib
import inspect
import json
import os
import runpy
import signal
import sqlite3
import sys
import traceback
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

_SECONDS = 120
_REFUSED = "it connects to a database or a server as it loads, which init does not allow"
_CLOCKS = {"now", "utcnow", "current_timestamp", "localtimestamp", "localtime"}
_RANDOM = {"uuid1", "uuid4", "uuid7", "gen_random_uuid", "uuid_generate_v4"}


class _Connecting(BaseException):
    """Stops Alembic when it is about to connect."""


def _refuse(*_: object) -> None:
    raise ConnectionRefusedError(_REFUSED)


def _refuse_connections() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect" and arguments[0] != ":memory:":
            raise sqlite3.OperationalError(_REFUSED)
        if event in ("socket.connect", "socket.sendto"):
            _refuse()

    sys.addaudithook(hook)
    # libpq opens its sockets out of the hook's sight, but not if this setting is invalid.
    os.environ["PGTARGETSESSIONATTRS"] = _REFUSED


def _default_source(default: Callable[[], object]) -> str | None:
    """Whether the function gives the present time or a random UUID. `now() + 30 days` is neither.

    It is called only if it is, or directly calls, one of the usual functions for those.
    """
    code = getattr(default, "__code__", None)
    names = {getattr(default, "__name__", ""), *(code.co_names if code else ())}
    if names & (_CLOCKS | _RANDOM):
        with contextlib.suppress(Exception):
            value = default()
            if isinstance(value, datetime):
                moments = value.astimezone(UTC), value.replace(tzinfo=UTC)
                off = min(abs((each - datetime.now(UTC)).total_seconds()) for each in moments)
                return "clock_default" if off < 5 else None
            uuid.UUID(str(value))
            return "random"
    return None


def _django(command: list[str]) -> dict[str, Any]:
    django = importlib.import_module("django")
    management: Any = importlib.import_module("django.core.management")
    management.execute_from_command_line = lambda *_: None
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
    django.setup()

    def source(field: Any) -> str | None:
        if getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False):
            return "clock"
        return _default_source(field.default) if callable(field.default) else None

    registry = importlib.import_module("django.apps").apps
    models = [model._meta for model in registry.get_models(include_auto_created=True)]
    db = importlib.import_module("django.db")
    loader = importlib.import_module("django.db.migrations.loader").MigrationLoader(None)
    return {
        "databases": [str(each["NAME"]) for each in db.connections.settings.values()],
        "tables": {
            model.db_table: {field.column: source(field) for field in model.local_concrete_fields}
            for model in models
            if not model.proxy
        },
        "migrated": [
            model.db_table
            for model in models
            if model.managed and model.app_label not in loader.unmigrated_apps
        ],
        "env": {"DJANGO_SETTINGS_MODULE": os.environ["DJANGO_SETTINGS_MODULE"]},
    }


def _alembic(command: list[str]) -> dict[str, Any]:
    sa = importlib.import_module("sqlalchemy")
    engine = sa.engine.Engine

    def connect(*_: object) -> None:
        modules = [
            frame.filename for frame in traceback.extract_stack() if frame.name == "<module>"
        ]
        if modules and Path(modules[-1]).name != "env.py":
            _refuse()
        found = gc.get_objects()
        engines = [each for each in found if issubclass(type(each), engine)]
        tables = [each for each in found if issubclass(type(each), sa.Table)]
        raise _Connecting(engines, tables)

    def source(column: Any) -> str | None:
        if _sqlalchemy_source(column.onupdate) == "clock_default":
            return "clock"
        return _sqlalchemy_source(column.default)

    sa.event.listen(engine, "do_connect", connect)
    sys.argv = command[1:]
    try:
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    except _Connecting as stopped:
        engines, tables = stopped.args
    else:
        raise RuntimeError("its env.py made no connection")
    return {
        "databases": [each.url.database or "" for each in engines],
        "tables": {
            table.fullname.removeprefix("public."): {c.name: source(c) for c in table.columns}
            for table in tables
        },
    }


def _sqlalchemy_source(default: Any) -> str | None:
    """Of a column's `default` or `onupdate`, which is a Python function or SQL."""
    if getattr(default, "is_callable", False):
        return _default_source(inspect.unwrap(default.arg))
    if getattr(default, "is_clause_element", False):
        name = str(default.arg).lower().removesuffix("()")
        return "clock_default" if name in _CLOCKS else "random" if name in _RANDOM else None
    return None


def main(output: str, *command: str) -> None:
    signal.alarm(_SECONDS)
    _refuse_connections()
    sys.path.insert(0, str(Path.cwd()))
    describe = _alembic if command[0] == "-m" else _django
    Path(output).write_text(json.dumps(describe(list(command))), encoding="utf-8")
    os._exit(0)  # The project may have started threads that never end.


if __name__ == "__main__":
    main(*sys.argv[1:])
