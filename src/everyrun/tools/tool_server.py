"""What a source of tools other than a Python file must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from everyrun.records import ToolSpec


class ToolConnection(Protocol):
    @property
    def tools(self) -> Sequence[ToolSpec]: ...

    async def call(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        """The result's text, and whether it is an error.

        Raises InfrastructureError if the server has died, or has not answered in time.
        """


class ToolServer(ABC):
    def running(self, scratch: Path, warnings: list[str]) -> AbstractAsyncContextManager[object]:
        """Entered once for a run, for whatever its trials share."""
        return nullcontext()

    @abstractmethod
    def connect(
        self, values: Mapping[str, str], tool_seconds: float
    ) -> AbstractAsyncContextManager[ToolConnection]:
        """One trial's own connection. `values` has its `db_url`, `db_path`, `now` and so on.

        It is entered and left in one task, and `call` comes from others.
        """
