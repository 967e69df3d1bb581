"""Starts a server's process for each trial."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from everyrun.hosting import child_process
from everyrun.records import InfrastructureError
from everyrun.sandbox.commands import Command
from everyrun.sandbox.mcp_servers.connection import Process


class Launcher:
    def __init__(self, command: Command, warm: bool, preload: bool) -> None:
        self.command = command
        self._starts = asyncio.Semaphore(4 * (os.cpu_count() or 1))

    @asynccontextmanager
    async def running(self, scratch: Path, warnings: list[str]) -> AsyncIterator[None]:
        self.command.verify()
        self._starts = asyncio.Semaphore(4 * (os.cpu_count() or 1))
        yield

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Held while a server starts. Hundreds that started at once would all run out of time."""
        async with self._starts:
            yield

    @asynccontextmanager
    async def launch(self, values: Mapping[str, str], **streams: int) -> AsyncIterator[Process]:
        command = self.command
        argv, env = command.arguments(values), command.environment(values)
        async with AsyncExitStack() as stack:
            try:
                child = await stack.enter_async_context(
                    child_process(argv, env, command.folder, **streams)
                )
            except OSError as error:
                raise InfrastructureError(f"Cannot start `{command}`: {error.strerror}.") from None
            status = asyncio.ensure_future(child.process.wait())
            stack.callback(status.cancel)
            yield Process(child.errors, status)
