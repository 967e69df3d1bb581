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
        loop, abandoned = asyncio.get_running_loop(), False

        def send(method: str, *arguments: Any) -> Future[Any]:
            # An agent that is being stopped can still report what it has spent.
            if abandoned or (episode.is_over and method != "record"):
                raise Ended("done")
            return asyncio.run_coroutine_threadsafe(getattr(gateway, method)(*arguments), loop)

        async with open_gateway(episode, self.charge) as gateway:
            conversation = RelayedConversation(gateway.facts(), send)
            agent = drive(self.function, conversation, conversation.end_turn)
            try:
                await AgentLoop.shared().run(agent, episode)
            finally:
                abandoned = True
