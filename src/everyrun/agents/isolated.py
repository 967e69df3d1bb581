"""A user's Python function as the agent, in a process of its own for each trial."""

import asyncio
import json
import os
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everyrun.agents.agent import Agent
from everyrun.agents.episode import Episode
from everyrun.agents.gateway import Charge, Gateway, open_gateway
from everyrun.hosting import Child, child_command, child_process
from everyrun.records import AgentCrashed, InfrastructureError, Outage, Refused, StopRun, describe
from everyrun.sandbox import exported

_RELAYED = {"messages", "tools", "mcp_url", "db_url", "call", "record", "end_turn"}
_RAISED = {"AgentCrashed": AgentCrashed, "StopRun": StopRun}
_LONGEST_LINE = 256 * 2**20
_LOADING_SECONDS = 600
_EXIT_SECONDS = 2


@dataclass
class IsolatedAgent(Agent):
    external = True
    name: str
    python: str
    folder: Path
    charge: Charge

    async def play(self, episode: Episode) -> None:
        async with AsyncExitStack() as stack:
            gateway = await stack.enter_async_context(open_gateway(episode, self.charge))
            ours, theirs = map(stack.enter_context, socket.socketpair())
            argv = child_command(self.python, self.name, theirs.fileno())
            env = os.environ | exported({"trial_id": episode.id, **episode.sandbox.values()})
            starting = child_process(argv, env, self.folder, pass_fds=[theirs.fileno()])
            child = await stack.enter_async_context(starting)
            theirs.close()
            reader, writer = await asyncio.open_connection(sock=ours, limit=_LONGEST_LINE)
            stack.callback(writer.transport.abort)
            await _Relay(episode, gateway, child, writer).serve(reader)


class _Relay:
    def __init__(
        self, episode: Episode, gateway: Gateway, child: Child, writer: asyncio.StreamWriter
    ) -> None:
        self._episode, self._gateway, self._child, self._writer = episode, gateway, child, writer
        self._answering: set[asyncio.Task[None]] = set()

    async def serve(self, reader: asyncio.StreamReader) -> None:
        with ExitStack() as stack:
            stack.callback(lambda: [task.cancel() for task in self._answering])
            await self._wait_until_loaded(reader)
            while request := await _next_request(reader):
                number, method, arguments = request
                if method not in _RELAYED:
                    return await self._conclude(number, method, arguments)
                task = asyncio.create_task(self._answer(number, method, arguments))
                self._answering.add(task)
                task.add_done_callback(self._answering.discard)
        raise AgentCrashed(await self._last_words())

    async def _wait_until_loaded(self, reader: asyncio.StreamReader) -> None:
        """Importing a framework takes seconds, and is not the agent's time."""
        try:
            with self._episode.clock.paused():
                request = await asyncio.wait_for(_next_request(reader), _LOADING_SECONDS)
        except TimeoutError:
            raise InfrastructureError(f"The agent did not load in {_LOADING_SECONDS} s.") from None
        if request is None:
            raise Refused(f"The agent did not load: {await self._last_words()}")
        number, method, arguments = request
        if method != "loaded":
            raise Refused(arguments[1])
        self._reply(number, self._gateway.facts())

    async def _answer(self, number: int, method: str, arguments: Sequence[Any]) -> None:
        try:
            self._reply(number, await getattr(self._gateway, method)(*arguments))
        except Exception as error:
            self._reply(number, None, describe(error))

    async def _conclude(self, number: int, method: str, arguments: Sequence[Any]) -> None:
        self._reply(number, None)
        with self._episode.clock.paused(), suppress(TimeoutError):
            await asyncio.wait_for(self._child.process.wait(), _EXIT_SECONDS)
        if method == "raised":
            kind, message, wait = arguments
            if kind == "Outage":
                raise Outage(message, retry_after=wait)
            raise _RAISED.get(kind, Refused)(message)

    def _reply(self, number: int, result: Any, error: str | None = None) -> None:
        if not self._writer.is_closing():
            self._writer.write(f"{json.dumps([number, result, error])}\n".encode())

    async def _last_words(self) -> str:
        status = await self._child.process.wait()
        return f"its process exited with status {status}\n{self._child.stderr}".strip()


async def _next_request(reader: asyncio.StreamReader) -> Any:
    try:
        line = await reader.readline()
    except ConnectionError:
        return None
    return json.loads(line) if line.endswith(b"\n") else None
