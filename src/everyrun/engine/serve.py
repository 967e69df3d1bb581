"""Opens one task's sandbox to any MCP client, and grades it when the client is done."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from everyrun.agents import Agent, Episode, open_agent_api
from everyrun.engine.participants import Participants
from everyrun.engine.play import play
from everyrun.engine.prepare import errors_about, prepare, select
from everyrun.engine.startup import started
from everyrun.grading import AnyOf, each_grader
from everyrun.records import Check, Grader, InputError, Limits, RunOptions, Task, Trial
from everyrun.suites import Suite
from everyrun.tools import require_mcp

_NO_LIMIT = 10**9

Announce = Callable[[Task, Mapping[str, str]], None]


@dataclass
class _McpVisitor(Agent):
    """Stands for whoever connects: it opens the tools, and waits until `done` is set."""

    announce: Announce
    done: threading.Event

    async def play(self, episode: Episode) -> None:
        async with open_agent_api(episode) as api:
            self.announce(episode.task, await api.values())
            try:
                await asyncio.to_thread(self.done.wait)
            finally:
                self.done.set()  # If the sandbox broke, the waiting thread would block the exit.


async def serve_task(suite: Suite, name: str, announce: Announce, done: threading.Event) -> Trial:
    """Serve the task until `done` is set, and grade it. Checks of what was said stay undecided."""
    require_mcp("everyrun serve")
    fixture, *others = select([suite], [name])
    if others:
        raise InputError(f'"{name}" matches {len(others) + 1} tasks. Name one.', "--task")
    options = RunOptions(limits=Limits(calls=_NO_LIMIT, seconds=_NO_LIMIT))
    async with started([suite], options.but(tasks=[name])):
        with errors_about(fixture.task):
            fixture, _ = await prepare(fixture, options.limits)
        graders = fixture.task.graders
        task = fixture.task
        request = task.request or (task.user and task.user.goal) or "(The user writes it.)"
        task = replace(task, request=request, user=None, graders=tuple(_observable(graders)))
        participants = Participants.only(_McpVisitor(announce, done))
        trial = await play(fixture.spec(), replace(fixture, task=task), participants, options)
    unheard = [each.name for each in each_grader(graders) if _needs_the_conversation(each)]
    trial.checks += [
        Check(each, None, "not checked: it needs the conversation") for each in unheard
    ]
    if unheard and trial.outcome == "passed":
        trial.outcome = "unscored"
    return trial


def _needs_the_conversation(grader: Grader) -> bool:
    judged = grader.needs_judge and not isinstance(grader, AnyOf)
    return judged or grader.needs_conversation


def _observable(graders: Sequence[Grader]) -> Iterator[Grader]:
    for grader in graders:
        if isinstance(grader, AnyOf):
            yield AnyOf([list(_observable(each)) for each in grader.alternatives])
        elif not _needs_the_conversation(grader):
            yield grader
