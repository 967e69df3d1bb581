"""Who plays a run: the agent, the user and the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from everyrun.agents import Agent, ModelAgent, ModelUser, ScriptedUser, User, choose_agent
from everyrun.models import Model, Models
from everyrun.records import AgentFunction, InputError, RunOptions, Task
from everyrun.suites import Suite

SCRIPT = "script"
_GO_ON = "Go on."


@dataclass(frozen=True, slots=True)
class Participants:
    agent: Agent
    user_model: Model | None = None
    judge_model: Model | None = None

    @classmethod
    def of(
        cls,
        options: RunOptions,
        folder: Path,
        models: Models,
        function: AgentFunction | None,
        suites: Sequence[Suite] = (),
    ) -> "Participants":
        """With `suites`, the agent is imported now. Otherwise that waits for `prepare_all`."""
        if options.model:
            agent: Agent = ModelAgent(models.get(options.model, options.settings))
        else:
            agent = choose_agent(options, folder, models, function)
            for suite in suites:
                isolate_as_asked(suite, options)
            agent.load([suite.environment for suite in suites])
        user = options.user_model or options.model or SCRIPT
        return cls(
            agent,
            None if user == SCRIPT else models.get(user),
            models.get(options.judge_model) if options.judge_model else None,
        )

    @property
    def models(self) -> dict[str, Model]:
        agent = self.agent.model if isinstance(self.agent, ModelAgent) else None
        by_role = {"agent": agent, "user": self.user_model, "judge": self.judge_model}
        return {role: model for role, model in by_role.items() if model}

    def describe(self) -> dict[str, dict[str, Any]]:
        return {role: model.describe() for role, model in self.models.items()}

    async def verify(self) -> None:
        await self.agent.verify()
        for model in {self.user_model, self.judge_model} - {self.models.get("agent")}:
            if model:
                await model.verify()

    def fit(self, task: Task) -> Task:
        """The task without the judge's questions, if it allows that and a script is to play it."""
        if self.judge_model or not (task.default_judge and self.agent.scripted):
            return task
        return replace(task, graders=tuple(each for each in task.graders if not each.needs_judge))

    def verify_task(self, task: Task) -> None:
        if task.user and not task.user.replies and not (self.user_model or self.agent.scripted):
            raise InputError("its user has no `replies`. Add some, or give --user-model.")
        if not self.judge_model and any(grader.needs_judge for grader in task.graders):
            raise InputError("its `judge` questions need --judge-model.")

    def user_for(self, task: Task) -> User:
        if task.user is None:
            return ScriptedUser(())
        if self.user_model:
            return ModelUser(self.user_model, task.user)
        return ScriptedUser(task.user.replies or replies_to_finish(task))


def isolate_as_asked(suite: Suite, options: RunOptions) -> None:
    """A solution gets a process of its own whenever the agent has one."""
    environment = suite.environment
    is_command = (options.agent or "").startswith("cmd:") and environment.variables.kind != "python"
    agents = options.isolate or bool(options.python) or is_command
    environment.isolate(agents=agents, tools=options.isolate, python=options.python)


def settle_judge(options: RunOptions, tasks: Sequence[Task]) -> tuple[RunOptions, list[str]]:
    """The options with a judge for the tasks that have one by default, and a warning about that."""
    count = sum(task.default_judge and any(g.needs_judge for g in task.graders) for task in tasks)
    if options.judge_model or not count:
        return options, []
    judge = options.model if options.user_model in (None, SCRIPT) else options.user_model
    if judge is None:
        outcome = "they were not asked, and only the other checks count"
    else:
        outcome = f"{judge} answered them{', judging its own replies' * (judge == options.model)}"
    subject = "1 task has" if count == 1 else f"{count} tasks have"
    warning = f"{subject} questions for a judge. With no --judge-model, {outcome}."
    return replace(options, judge_model=judge), [warning]


def replies_to_finish(task: Task) -> list[str]:
    """The user's replies, and as many more as the solution needs to reach its last line."""
    replies = list(task.user.replies) if task.user else []
    if isinstance(task.solution, tuple):
        turns = sum(isinstance(line, str) for line in task.solution[:-1])
        replies += [_GO_ON] * (turns - len(replies))
    return replies
