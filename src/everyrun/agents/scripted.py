"""Agents that need no model: `reference`, `noop` and `flaky`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from everyrun.agents.episode import Agent, Episode
from everyrun.agents.function import FunctionAgent
from everyrun.grading.mutants import as_script, find_mutants
from everyrun.records import Script, Solution, Step

_NOTHING_TO_SAY = "OK."
_MISTAKE_RATES = (0.0, 0.0, 0.0, 0.05, 0.1, 0.1, 0.2, 0.3, 0.5, 0.9)
"""Each task draws one of these by the seed."""


async def play_script(script: Script, episode: Episode) -> None:
    """Make the calls and give the replies, then reply with nothing until the user stops."""
    for line in script:
        if not isinstance(line, str):
            await episode.call(line)
        elif not await episode.end_turn(Step("assistant", line)):
            return
    while await episode.end_turn(Step("assistant")):
        pass


def _rest_of(script: Script, episode: Episode) -> Script:
    """The script less as many lines as have been played, as they have in a fork."""
    opening = len(episode.task.rules.history) + bool(episode.instructions)
    played = episode.conversation[opening:]
    messages = [step for step in played if step.role == "assistant" and not step.name]
    return script[sum(len(step.tool_calls) or 1 for step in messages) :]


@dataclass
class ScriptAgent(Agent):
    """Plays one script, whatever the task."""

    scripted = True
    script: Script

    async def play(self, episode: Episode) -> None:
        await play_script(self.script, episode)


class Reference(Agent):
    """Plays the task's solution."""

    scripted = True

    async def play(self, episode: Episode) -> None:
        solution = episode.task.solution or ()
        if isinstance(solution, Solution):
            where = solution.reference, solution.folder
            await FunctionAgent(*where, solution.function, is_solution=True).play(episode)
        else:
            await play_script(_rest_of(solution, episode), episode)


class Noop(Agent):
    """Says nothing and does nothing."""

    scripted = True

    async def play(self, episode: Episode) -> None:
        await play_script((), episode)


@dataclass
class Flaky(Agent):
    """Plays the solution with at most one seeded mistake, and reports success all the same.

    Like a real agent, it finds some tasks harder than others.
    """

    scripted = True
    rehearsals: dict[tuple[str, str], Sequence[Step]] = field(default_factory=dict)
    """The steps of each task's solution, by suite and task. Filled in before the run."""

    async def play(self, episode: Episode) -> None:
        task = episode.trial.suite, episode.trial.task
        script = as_script(self.rehearsals[task])
        chance = episode.random()
        if chance.random() < Random(repr((episode.seed, *task))).choice(_MISTAKE_RATES):
            mutants = await find_mutants(self.rehearsals[task], episode.sandbox)
            if mutants:
                kind = chance.choice(sorted({mutant.kind for mutant in mutants}))
                script = chance.choice([m for m in mutants if m.kind == kind]).script
            else:
                script = tuple(_NOTHING_TO_SAY if isinstance(s, str) else s for s in script)
            await play_script(_rest_of(script, episode), episode)
        else:
            await Reference().play(episode)
