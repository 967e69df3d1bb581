"""A user's Python function as the agent, in this process."""

import asyncio
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from everyrun.agents.agent import Agent
from everyrun.agents.agent_loop import AgentLoop
from everyrun.agents.episode import Ended, Episode
from everyrun.agents.gateway import Charge, open_gateway
from everyrun.hosting import RelayedConversation, drive
from everyrun.records import AgentFunction


@dataclass
class FunctionAgent(Agent):
    external = True
    function: AgentFunction
    charge: Charge | None = None

    async def play(self, episode: Episode) -> None:
        loop = asyncio.get_running_loop()

        def send(method: str, *arguments: Any) -> Future[Any]:
            if episode.is_over:
                raise Ended("done")
            return asyncio.run_coroutine_threadsafe(getattr(gateway, method)(*arguments), loop)

        async with open_gateway(episode, self.charge) as gateway:
            conversation = RelayedConversation(gateway.facts(), send)
            agent = drive(self.function, conversation, conversation.end_turn)
            await AgentLoop.shared().run(agent, episode.limits.seconds)
