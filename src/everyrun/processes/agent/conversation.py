"""The `Conversation` that an agent holds, on whatever thread or in whatever process it runs."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from datetime import datetime
from typing import Any

from everyrun.records import Conversation

Send = Callable[..., Future[Any]]
"""Takes the name of a method of the trial's `AgentApi`, and its arguments."""


class RelayedConversation(Conversation):
    """A `Conversation` that passes each request on to the trial through `send`."""

    def __init__(self, facts: Mapping[str, Any], send: Send) -> None:
        self.trial_id = facts["trial_id"]
        self.policy = facts["policy"]
        self.instructions = facts["instructions"]
        self.now = facts["now"] and datetime.fromisoformat(facts["now"])
        self.context = facts["context"]
        self._services = facts["services"]
        self._send = send

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self._send("messages").result())

    @property
    def tools(self) -> list[dict[str, Any]]:
        return list(self._send("tools").result())

    @property
    def mcp_url(self) -> str:
        return str(self._send("mcp_url").result())

    @property
    def db_url(self) -> str:
        return str(self._send("db_url").result())

    @property
    def model_url(self) -> str:
        return str(self._send("model_url").result())

    @property
    def services(self) -> Mapping[str, str]:
        return dict(self._services)

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return str(await asyncio.wrap_future(self._send("call", name, arguments)))

    def call_sync(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return str(self._send("call", name, arguments).result())

    def record(
        self, messages: Iterable[Any] | None = None, usage: Any = None, *, model: str | None = None
    ) -> None:
        self._send("record", None if messages is None else list(messages), usage, model).result()

    async def end_turn(self, reply: str) -> bool:
        return bool(await asyncio.wrap_future(self._send("end_turn", reply)))

    async def left_running(self) -> None:
        await asyncio.wrap_future(self._send("left_running"))
