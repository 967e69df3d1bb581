"""Who takes part in trials: the agents under test, the simulated user and the judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from everyrun.agents import (
    Agent,
    GatewayAgent,
    ModelAgent,
    ModelUser,
    ScriptedUser,
    User,
    choose_agent,
    solution_user,
)
from everyrun.grading import Consent, each_grader
from everyrun.models import Model, Models
from everyrun.records import (
    AgentConfig,
    AgentFunction,
    Fingerprint,
    InputError,
    ModelSettings,
    RunOptions,
    Task,
    TrialSpec,
)
from everyrun.suites import Suite, persona_text

SCRIPT = "script"
"""As --user-model: the user sends the task's `replies`."""


@dataclass(frozen=True, slots=True)
class Participants:
    """An agent for each configuration that a spec may name, and the models that they all share."""

    agents: Mapping[AgentConfig, Agent]
    user_model: Model | None = None
    judge_model: Model | None = None
    replays: bool = False
    """The user's words and the judge's answers come from recordings."""

    @classmethod
    def only(cls, agent: Agent, judge_model: Model | None = None) -> "Participants":
        """One agent, for specs that name none, and a scripted user."""
        return cls({AgentConfig(): agent}, judge_model=judge_model)

    @classmethod
    def of(
        cls,
        options: RunOptions,
        folder: Path,
        models: Models,
        suites: Sequence[Suite],
        function: AgentFunction | None = None,
    ) -> "Participants":
        """Those that the options name, with the agent's code loaded. Raises InputError."""
        config = AgentConfig.of(options)
        agent = choose_agent(config, folder, models, options.python, function)
        for suite in suites:
            isolate_as_asked(suite, options)
        agent.load([suite.environment for suite in suites])
        user = options.user_model or options.model or SCRIPT
        return cls(
            {config: agent},
            None if user == SCRIPT else models.get(user, ModelSettings(options.user_temperature)),
            judge_of(options, models),
            replays=bool(options.replay),
        )

    @property
    def scripted(self) -> bool:
        """Whether every agent is a script."""
        return all(agent.scripted for agent in self.agents.values())

    @property
    def external(self) -> bool:
        """Whether any agent is a program of the user's own."""
        return any(agent.external for agent in self.agents.values())

    @property
    def agent_code(self) -> Fingerprint | None:
        return next((agent.code for agent in self.agents.values() if agent.code), None)

    @property
    def _agent_models(self) -> list[Model]:
        return [agent.model for agent in self.agents.values() if isinstance(agent, ModelAgent)]

    def describe(self) -> dict[str, dict[str, Any]]:
        """The models by role, for `Run.models`."""
        gateways = [each for each in self.agents.values() if isinstance(each, GatewayAgent)]
        agents: list[Model | GatewayAgent] = [*self._agent_models, *gateways]
        agent = next(iter(agents), None)
        by_role = {"agent": agent, "user": self.user_model, "judge": self.judge_model}
        return {role: model.describe() for role, model in by_role.items() if model}

    async def verify(self) -> None:
        """Raise InputError or Refused if an agent or a model cannot be used."""
        for agent in self.agents.values():
            await agent.verify()
        for model in {self.user_model, self.judge_model} - {*self._agent_models}:
            if model:
                await model.verify()

    def playable(self, task: Task) -> Task:
        """The task as these can play it, or InputError.

        With a scripted agent and no judge, it loses the judge's questions if it allows that.
        """
        if self.replays:
            return task
        if task.user and not task.user.replies and not (self.user_model or self.scripted):
            raise InputError("its user has no `replies`. Add some, or give --user-model.")
        if self.judge_model or not any(grader.needs_judge for grader in task.graders):
            return task
        if not (task.default_judge and self.scripted):
            raise InputError("its `judge` questions need --judge-model.")
        return replace(task, graders=tuple(each for each in task.graders if not each.needs_judge))

    def user_for(self, spec: TrialSpec, task: Task) -> User:
        """A new simulated user."""
        if task.user and self.user_model:
            persona = spec.persona and persona_text(spec.persona)
            graded = any(isinstance(grader, Consent) for grader in each_grader(task.graders))
            return ModelUser(self.user_model, task.user, persona, graded=graded)
        if task.user and not task.user.replies:
            return solution_user(task)
        return ScriptedUser(task.user.replies if task.user else (), marks_gaps=bool(task.user))


def judge_of(options: RunOptions, models: Models) -> Model | None:
    settings = ModelSettings(options.judge_temperature)
    return models.get(options.judge_model, settings) if options.judge_model else None


def isolate_as_asked(suite: Suite, options: RunOptions) -> None:
    """Move to each trial's own process what the options ask for. A solution goes with the agent."""
    environment = suite.environment
    is_command = (options.agent or "").startswith("cmd:") and environment.variables.kind != "python"
    agents = options.isolate or bool(options.python) or is_command
    environment.isolate(agents=agents, tools=options.isolate, python=options.python)


def with_default_judge(options: RunOptions, tasks: Sequence[Task]) -> tuple[RunOptions, list[str]]:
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
