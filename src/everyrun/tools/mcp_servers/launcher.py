"""Starts a server's process for each trial: forked if that was asked for and can be, else cold."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from everyrun.processes import Command, child_process, keeping_output
from everyrun.records import InfrastructureError, InputError
from everyrun.tools.mcp_servers.connection import ServerProcess
from everyrun.tools.mcp_servers.forking import CannotFork, ForkedCommand

_STARTS_AT_ONCE = 4 * (os.cpu_count() or 1)


class Launcher:
    """Starts one command's processes, a few at a time."""

    def __init__(self, command: Command, warm: bool, preload: bool) -> None:
        self.command = command
        self._wants_warm = warm
        self._preload = preload
        self._warm = False
        self._starts = asyncio.Semaphore(_STARTS_AT_ONCE)
        self._held_back = 0

    @asynccontextmanager
    async def running(self, scratch: Path, warnings: list[str]) -> AsyncIterator[None]:
        """Nothing starts until a trial needs it, so a server that no task uses costs nothing."""
        if os.name != "posix":
            raise InputError("starting a server needs Linux, macOS or WSL.", self.command.where)
        self.command.verify()
        self._scratch, self._warnings = scratch, warnings
        self._warm = self._wants_warm
        self._forked_command: ForkedCommand | None = None
        # The first warm server starts alone, since the others are to gain by what it imports.
        self._held_back = _STARTS_AT_ONCE - 1 if self._warm else 0
        self._starts = asyncio.Semaphore(_STARTS_AT_ONCE - self._held_back)
        async with AsyncExitStack() as self._shared:
            yield

    @asynccontextmanager
    async def start_slot(self) -> AsyncIterator[None]:
        """Held while a server starts. Hundreds that started at once would all run out of time."""
        async with self._starts:
            try:
                yield
            finally:
                if not self._warm or self._forked_command:
                    for _ in range(self._held_back):
                        self._starts.release()
                    self._held_back = 0

    @asynccontextmanager
    async def launch(
        self, values: Mapping[str, str], **streams: int
    ) -> AsyncIterator[ServerProcess]:
        """One trial's process, which is killed on leaving. `streams` are `stdin` and `stdout`."""
        async with AsyncExitStack() as stack:
            forked = await self._fork(values, streams, stack) if self._warm else None
            process = forked or await self._spawn(values, streams, stack)
            with keeping_output(process.errors, f"MCP server `{self.command}`"):
                yield process

    async def _fork(
        self, values: Mapping[str, str], streams: Mapping[str, int], stack: AsyncExitStack
    ) -> ServerProcess | None:
        try:
            if self._forked_command is None:
                client = ForkedCommand(self.command, self._preload, self._warn)
                await self._shared.enter_async_context(client.running(self._scratch))
                self._forked_command = client
            return await stack.enter_async_context(self._forked_command.fork(values, **streams))
        except CannotFork as reason:
            self._warm = False
            self._warn(f"starts cold for each trial, since {reason}")
            return None

    async def _spawn(
        self, values: Mapping[str, str], streams: Mapping[str, int], stack: AsyncExitStack
    ) -> ServerProcess:
        command = self.command
        argv, env = command.arguments(values), command.environment(values)
        try:
            starting = child_process(argv, env, command.folder, **streams)
            child = await stack.enter_async_context(starting)
        except OSError as error:
            raise InfrastructureError(f"Cannot start `{command}`: {error.strerror}.") from None
        status = asyncio.ensure_future(child.process.wait())
        stack.callback(status.cancel)
        return ServerProcess(child.errors, status, child.process.pid)

    def _warn(self, problem: str) -> None:
        if (warning := f"The MCP server `{self.command}` {problem}.") not in self._warnings:
            self._warnings.append(warning)
