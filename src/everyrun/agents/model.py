"""The built-in agent: a model, the policy as its system message, and the suite's tools."""

from dataclasses import dataclass

from everyrun.agents.endings import ENDINGS, Ended
from everyrun.agents.episode import Agent, Episode
from everyrun.files import stable_hash
from everyrun.models import Completion, Model
from everyrun.records import Mark

_LONG_REQUEST_SECONDS = 60.0
"""A proxy that gives up on a very long reply cannot be told from one that is down."""


@dataclass
class ModelAgent(Agent):
    """Asks the model for a message, runs its calls or passes on its reply, and repeats."""

    model: Model

    async def verify(self) -> None:
        await self.model.verify()

    async def play(self, episode: Episode) -> None:
        accepted_before, tools = False, episode.sandbox.tools
        tools_key = stable_hash(tools, 16)
        episode.trial.tools[tools_key] = tools
        while True:
            with episode.clock.paused():
                completion = await self.model.complete(
                    episode.conversation,
                    tools,
                    spend=episode.spend,
                    accepted_before=accepted_before,
                )
            accepted_before, step = True, completion.step
            episode.clock.charge(completion.seconds)
            if step.raw:
                step.raw["seconds"] = round(completion.seconds, 4)  # For a fork's time limit.
                step.raw["tokens"] = [completion.usage.input_tokens, completion.usage.output_tokens]
                step.raw["tools"] = tools_key
            _mark(episode, completion)
            if completion.finish != "stop":
                # No call is run: one that was cut off can be valid JSON that lacks an argument.
                episode.steps += [step] if step.body or step.reasoning else []
                raise Ended(ENDINGS[completion.finish])
            if episode.clock.left <= 0:
                raise Ended("time_limit")
            if step.tool_calls:
                await episode.act(step, _rejection(completion))
            elif not await episode.end_turn(step):
                return


def _rejection(completion: Completion) -> str | None:
    """What the model is told of a call that its provider would not pass on."""
    if completion.refusal is None:
        return None
    written = completion.step.tool_calls[0].malformed
    return f"Error: The call was rejected. {completion.refusal}\nYou wrote: {written:.2000}"


def _mark(episode: Episode, completion: Completion) -> None:
    """Note on the trial that the provider refused, or that a long request was sent again."""
    marks, step = episode.trial.marks, len(episode.steps)
    if completion.finish == "blocked" and completion.refusal:
        marks.append(Mark("provider_refused", f"the provider refused: {completion.refusal}", step))
    if (seconds := completion.longest_failure) >= _LONG_REQUEST_SECONDS:
        message = f"the next request failed after {seconds:.0f} s, and was sent again"
        marks.append(Mark("reply_lost", message, step))
