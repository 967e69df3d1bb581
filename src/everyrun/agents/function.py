"""A user's Python function as the agent, in this process."""

import asyncio
import copy
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from everyrun.agents.agent import Agent
from everyrun.agents.agent_loop import AgentLoop
from everyrun.agents.episode import Episode
from everyrun.agents.gateway import Gateway
from everyrun.hosting import drive
from everyrun.records import AgentFunction, Conversation, Usage

T = TypeVar("T")


@dataclass
class FunctionAgent(Agent):
    external = True
    function: AgentFunction
    charge: Callable[[Usage], None] | None = None

    async def play(self, episode: Episode) -> None:
        conversation = _Conversation(Gateway(episode, self.charge))
        agent = drive(self.function, conversation, conversation.end_turn)
        await AgentLoop.shared().run(agent, episode.limits.seconds)


class _Conversation(Conversation):
    """Used from the agent's threads, so whatever it does is handed to the trial's event loop."""

    def __init__(self, gateway: Gateway) -> None:
        episode = gateway.episode
        self.trial_id = episode.id
        self.policy = episode.task.policy
        self.instructions = episode.instructions
        self.now = episode.task.now
        self.context = copy.deepcopy(episode.task.context)
        self._gateway = gateway
        self._loop = asyncio.get_running_loop()

    @property
    def messages(self) -> list[dict[str, Any]]:
        return self._gateway.messages()

    @property
    def tools(self) -> list[dict[str, Any]]:
        return copy.deepcopy(self._gateway.tools())

    @property
    def mcp_url(self) -> str:
        return self._hand_over(self._gateway.mcp_url()).result()

    @property
    def db_url(self) -> str:
        return self._hand_over(self._gateway.db_url()).result()

    @property
    def services(self) -> Mapping[str, str]:
        return dict(self._gateway.episode.sandbox.services)

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return await asyncio.wrap_future(self._hand_over(self._gateway.call(name, arguments)))

    def call_sync(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return self._hand_over(self._gateway.call(name, arguments)).result()

    def record(
        self, messages: Iterable[Any] | None = None, usage: Any = None, *, model: str | None = None
    ) -> None:
        listed = None if messages is None else list(messages)
        self._hand_over(self._gateway.record(listed, usage, model)).result()

    async def end_turn(self, reply: str) -> bool:
        return await asyncio.wrap_future(self._hand_over(self._gateway.end_turn(reply)))

    def _hand_over(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop.is_closed():
            work.close()
        return asyncio.run_coroutine_threadsafe(work, self._loop)
