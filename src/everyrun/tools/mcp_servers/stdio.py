"""A server that speaks MCP on its standard streams, started for each trial."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path

from everyrun.processes import Command
from everyrun.tools.interfaces import ToolServer
from everyrun.tools.mcp_servers.connection import Connection, Process
from everyrun.tools.mcp_servers.launcher import Launcher
from everyrun.tools.mcp_servers.session import Session


class StdioServer(ToolServer):
    def __init__(self, command: Command, *, warm: bool = False, preload: bool = False) -> None:
        """`warm` forks each trial's process from one that has imported the server's libraries.

        `preload` vouches that the server's own code reads nothing of a trial as it is imported,
        so that all of it above `if __name__ == "__main__"` runs once too, before the fork.
        """
        self._launcher = Launcher(command, warm, preload)

    def running(self, scratch: Path, warnings: list[str]) -> AbstractAsyncContextManager[None]:
        return self._launcher.running(scratch, warnings)

    @asynccontextmanager
    async def connect(
        self, values: Mapping[str, str], tool_seconds: float
    ) -> AsyncIterator[Connection]:
        async with AsyncExitStack() as stack:
            async with self._launcher.turn():
                process, writer, session = await self._start(values, stack)
                label = f"`{self._launcher.command}`"
                connection = Connection(label, session, tool_seconds, process)
                await connection.start()
            yield connection
            # The end of its input asks a server to tidy up and exit. It is killed in any case.
            writer.close()
            await process.wait_for_exit()

    async def _start(
        self, values: Mapping[str, str], stack: AsyncExitStack
    ) -> tuple[Process, asyncio.WriteTransport, Session]:
        loop = asyncio.get_running_loop()
        with ExitStack() as theirs:
            stdin, requests = os.pipe()
            theirs.callback(os.close, stdin)
            writer, _ = await loop.connect_write_pipe(
                asyncio.Protocol, os.fdopen(requests, "wb", 0)
            )
            stack.callback(_abandon, writer)
            replies, stdout = os.pipe()
            theirs.callback(os.close, stdout)
            session = Session(writer)
            reader, _ = await loop.connect_read_pipe(lambda: session, os.fdopen(replies, "rb", 0))
            stack.callback(reader.close)
            launch = self._launcher.launch(values, stdin=stdin, stdout=stdout)
            return await stack.enter_async_context(launch), writer, session


def _abandon(writer: asyncio.WriteTransport) -> None:
    if not writer.is_closing() or writer.get_write_buffer_size():
        writer.abort()
