"""Calls between a Dask worker and its child process, in both directions and many at a time."""

import asyncio
import itertools
import pickle
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any


class Channel:
    """A method answers with a value, never an exception: one that raises closes the channel."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[Any]] = {}

    async def call(self, method: str, *arguments: Any) -> Any:
        """What the other end's method returns. Raises ConnectionError if the channel closes."""
        number = next(self._numbers)
        self._send(number, method, arguments)
        self._replies[number] = asyncio.get_running_loop().create_future()
        try:
            return await self._replies[number]
        finally:
            del self._replies[number]

    async def serve(self, methods: Mapping[str, Callable[..., Awaitable[Any]]]) -> None:
        """Answer calls and take replies until the channel closes. Then cancel what is left."""

        async def answer(number: int, method: str, arguments: Any) -> None:
            self._send(number, None, await methods[method](*arguments))

        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as answers:
                try:
                    while True:
                        size = int.from_bytes(await self._reader.readexactly(4))
                        number, method, value = pickle.loads(await self._reader.readexactly(size))
                        if method:
                            answers.create_task(answer(number, method, value))
                        elif (reply := self._replies.get(number)) and not reply.done():
                            reply.set_result(value)
                finally:
                    self.close()

    def close(self) -> None:
        self._writer.transport.abort()
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(ConnectionError())

    def _send(self, *message: Any) -> None:
        if self._writer.is_closing():
            raise ConnectionError
        data = pickle.dumps(message)
        self._writer.write(len(data).to_bytes(4) + data)
