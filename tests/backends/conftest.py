from contextlib import ExitStack

import pytest

from everyrun.backends.postgres.backend import PostgresBackend
from everyrun.backends.setup import SqlFile
from everyrun.records import Ignored


@pytest.fixture
def cleanup(role):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(role, tmp_path, cleanup):
    """Starts a backend from a SQL script."""

    def started(script, *more_steps, ignore=(), **options):
        (tmp_path / "schema.sql").write_text(script)
        steps = [SqlFile(tmp_path / "schema.sql"), *more_steps]
        backend = PostgresBackend(role.url, steps, **options)
        cleanup.callback(backend.stop)
        backend.start(tmp_path, Ignored(ignore))
        return backend

    return started


@pytest.fixture
def copy(start, cleanup):
    """One trial's database, from a SQL script."""

    def opened(script, given=None, **options):
        database = start(script, **options).open(given or {})
        cleanup.callback(database.close)
        return database

    return opened
