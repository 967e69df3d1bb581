"""The backend of a suite that has none: nothing is stored, and nothing ever changes."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from everyrun.backends.base import Backend, Database
from everyrun.records import Change, Ignored, InputError, Row


class NoDatabase(Database):
    def transaction(self) -> nullcontext[None]:
        return nullcontext()

    def reader(self) -> nullcontext[None]:
        return nullcontext()

    def is_broken_by(self, error: BaseException) -> bool:
        return False

    def poll(self) -> list[Change]:
        return []

    def net_changes(self) -> list[Change]:
        return []

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        return []

    def query(self, sql: str) -> list[list[Any]]:
        raise InputError("this suite has no backend to query.")

    def apply(self, changes: Sequence[Change]) -> None:
        """There can be no changes."""

    def interrupt(self) -> None:
        """No statement can be running."""

    def close(self) -> None:
        """Nothing is open."""


class NoBackend(Backend):
    def start(self, scratch: Path, ignored: Ignored) -> None:
        self.schema = {}

    def open(self, given: Mapping[str, list[Row]]) -> Database:
        return NoDatabase()

    def release(self, database: Database) -> None:
        """Nothing was made."""
