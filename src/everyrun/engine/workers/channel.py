"""The connection between a Dask worker and its child process, and the first thing sent on it."""

import asyncio
import pickle
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from everyrun.records import Fingerprint, RunOptions

Message = tuple[Any, ...]
"""Its kind, as a word, and then its arguments."""

_LENGTH_BYTES = 4


@dataclass(frozen=True, slots=True)
class RunSetup:
    """What a worker needs in order to load the run's suites and agent, and to check its copies."""

    options: RunOptions
    directory: str
    fingerprints: list[Fingerprint]
    """Of the suites and the agent, as the run read them."""
    base_urls: dict[str, str | None]
    solution_writes: dict[str, list[str]]
    """By task, the tables that its solution changed when the run played it."""
    archive: bytes | None = None
    """The files, as a zip, for a worker that may be on another machine."""
    copied: dict[str, str | None] = field(default_factory=dict)
    """By suite, a digest of the data that its `copy_of` found."""


class Channel:
    """Carries messages in order. Those sent in one turn of the event loop arrive together."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent: list[Message] = []

    @classmethod
    async def open(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, *message: Any) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(message)

    async def receive(self) -> list[Message]:
        """The next messages, or none once the other end has closed."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            messages: list[Message] = pickle.loads(await self._reader.readexactly(length))
        except (EOFError, OSError):
            return []
        return messages

    async def close(self) -> None:
        self._flush()
        self._writer.close()
        with suppress(OSError):
            await self._writer.wait_closed()

    def _flush(self) -> None:
        if self._unsent and not self._writer.is_closing():
            data = pickle.dumps(self._unsent)
            self._writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)
        self._unsent.clear()
