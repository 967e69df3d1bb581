"""The built-in agent: a model, the policy as its system message, and the suite's tools."""

from dataclasses import dataclass

from everyrun.agents.agent import Agent
from everyrun.agents.episode import Ended, Episode
from everyrun.models import Model
from everyrun.records import Ending

_ENDINGS: dict[str, Ending] = {
    "length": "token_limit",
    "context": "context_limit",
    "blocked": "blocked",
}


@dataclass
class ModelAgent(Agent):
    model: Model

    async def verify(self) -> None:
        await self.model.verify()

    async def play(self, episode: Episode) -> None:
        while episode.clock.left > 0:
            with episode.clock.paused():
                completion = await self.model.complete(episode.conversation, episode.sandbox.tools)
            episode.spend(completion.usage)
            step = completion.step
            if step.tool_calls and completion.finish in ("stop", "length"):
                await episode.act(step)
            elif completion.finish != "stop":
                episode.steps += [step] if step.body or step.reasoning else []
                raise Ended(_ENDINGS[completion.finish])
            elif not await episode.end_turn(step):
                return
            episode.clock.charge(completion.seconds)
        raise Ended("time_limit")
