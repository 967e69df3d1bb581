"""A line to a worker, which carries whole frames in order."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

from everyrun.hosting import child_process

CLEAN_UP_SECONDS = 30
_LENGTH_BYTES = 4


class Lost(Exception):
    """The other end has gone. The message is the cause, as far as it is known."""


class Link(Protocol):
    def send(self, frame: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Raises Lost."""


class SocketLink:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent: list[bytes] = []

    @classmethod
    async def of(cls, end: socket.socket) -> "SocketLink":
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, frame: bytes) -> None:
        """What is sent in one turn of the loop goes in one write."""
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent += len(frame).to_bytes(_LENGTH_BYTES), frame

    async def receive(self) -> bytes:
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return await self._reader.readexactly(length)
        except (EOFError, OSError):
            raise Lost("its process ended") from None

    async def close(self) -> None:
        self._flush()
        self._writer.close()
        with suppress(OSError):
            await self._writer.wait_closed()

    def _flush(self) -> None:
        if self._unsent and not self._writer.is_closing():
            self._writer.write(b"".join(self._unsent))
        self._unsent.clear()


@asynccontextmanager
async def worker_process() -> AsyncIterator[Link]:
    """A new worker on this machine. Closing the line is what tells it to clean up and end."""
    ours, theirs = socket.socketpair()
    argv = [sys.executable, "-P", "-m", "everyrun.engine.workers.program", str(theirs.fileno())]
    with ours, theirs:
        async with child_process(argv, os.environ, Path.cwd(), pass_fds=[theirs.fileno()]) as child:
            theirs.close()
            link = await SocketLink.of(ours)
            try:
                yield link
            except Lost as lost:
                last_line = child.stderr.rpartition("\n")[2][:300]
                raise Lost(f"{lost} ({last_line})" if last_line else str(lost)) from None
            finally:
                with suppress(TimeoutError):
                    async with asyncio.timeout(CLEAN_UP_SECONDS):
                        await link.close()
                        await child.process.wait()
