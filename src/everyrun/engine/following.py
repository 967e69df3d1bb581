"""What `play` does differently for a trial that follows a recording."""

import asyncio
from dataclasses import dataclass, replace

from everyrun.agents import Agent, GatewayAgent, Replay, User
from everyrun.engine.prepare import TaskFixture
from everyrun.records import DIVERGED, Check, Evidence, Grader, Recording, Trial
from everyrun.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class _RecordedJudgement(Grader):
    """The judge's earlier answer, which holds if the trial went as it had."""

    name = "judge"
    check: Check | None

    @property
    def needs_judge(self) -> bool:
        return True

    async def grade(self, evidence: Evidence) -> Check:
        if self.check and not any(mark.kind == DIVERGED for mark in evidence.trial.marks):
            return self.check
        return Check(self.name, None, "no recorded answer holds, so give --judge-model")


def as_recorded(fixture: TaskFixture, recording: Recording, *, has_judge: bool) -> TaskFixture:
    """The fixture with the recorded request and, in a replay with no judge, its answers."""
    task, judgements = fixture.task, recording.judgements
    opening = recording.trial.steps[: recording.opening(task)]
    if task.request and opening and opening[-1].role == "user" and opening[-1].text:
        task = replace(task, request=opening[-1].text)
    if not has_judge:
        is_left_out = judgements is None and task.default_judge
        graders = (
            _RecordedJudgement((judgements or {}).get(place)) if each.needs_judge else each
            for place, each in enumerate(task.graders)
            if not (each.needs_judge and is_left_out)
        )
        task = replace(task, graders=tuple(graders))
    return replace(fixture, task=task)


def following(recording: Recording, fixture: TaskFixture, agent: Agent, user: User) -> Replay:
    """The trial's agent and user in one."""
    replay = Replay(recording, agent, user, fixture.task, fixture.suite.environment.ignored)
    if recording.runs_agent and isinstance(agent, GatewayAgent):
        replay.agent = agent.following(replay)
    return replay


async def keep_database(
    recording: Recording, fixture: TaskFixture, sandbox: Sandbox, trial: Trial
) -> None:
    """If it is to be kept, put its address in the trial's metadata."""
    if recording.keep:
        backend = fixture.suite.environment.backend
        url = await asyncio.to_thread(backend.keep, sandbox.database, recording.keep)
        trial.metadata["database"] = url
