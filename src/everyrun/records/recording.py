"""A recorded trial, as a replay or a fork starts from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from everyrun.records.steps import Step
from everyrun.records.task import Task
from everyrun.records.trial import Check, Trial, TrialKey

DIVERGED = "diverged"
"""The kind of mark at the first step that differs from the recording."""
DRAWN_AS = "variant_of_trial"
"""In a trial's metadata, the number of the trial whose fault or injection it has."""


@dataclass(frozen=True, slots=True)
class Recording:
    """A trial to play again: all of it, or for a fork, the steps before `step`."""

    trial: Trial
    step: int | None = None
    replacement: Step | None = None
    """A fork's `step`, if it is given."""
    runs_agent: bool = False
    """The agent's own code runs, on the recorded model replies. If not, the calls are repeated."""
    has_rows: bool = True
    """False for a log, whose steps do not say what they changed."""
    problem: str | None = None
    """Why it cannot be played again."""
    judgements: Mapping[int, Check] | None = field(default_factory=dict)
    """The judge's answers that still hold, by the grader's place. None if there was no judge."""
    keep: Path | None = None
    """Keep the database, in this folder if it is a file."""
    last_step: int | None = None
    """End a replay after this step."""

    @property
    def is_fork(self) -> bool:
        return self.step is not None

    @property
    def name(self) -> str:
        return f'Trial {self.trial.number} of "{self.trial.task}"'

    @property
    def drawn_as(self) -> TrialKey:
        """The trial that the fault or injection was drawn for. A fork has its parent's."""
        return self.trial.key._replace(number=self.trial.metadata.get(DRAWN_AS, self.trial.number))

    def opening(self, task: Task) -> int:
        """How many steps there are before the first that is played. The request is the last."""
        steps, history = self.trial.steps, task.rules.history
        users = [n for n, step in enumerate(steps) if step.role == "user"]
        del users[: sum(step.role == "user" for step in history)]
        calls = [] if history else [n for n, step in enumerate(steps) if step.tool_calls]
        request = [index + bool(task.request) for index in users[:1]]
        systems = next((n for n, step in enumerate(steps) if step.role != "system"), len(steps))
        return min(request + calls[:1]) if request else systems

    def choices(self) -> list[int]:
        """The steps at which the agent's model or the user chose what to do, and the request."""
        replies = {call.step for call in self.trial.model_calls}
        return [
            number
            for number, step in enumerate(self.trial.steps, 1)
            if step.role == "user"
            or (number in replies if self.runs_agent else _is_agents_message(step))
        ]

    def next_choice(self, after: int) -> int:
        """The first of `choices` after that step, or else the number after the last step."""
        return next((n for n in self.choices() if n > after), len(self.trial.steps) + 1)


def _is_agents_message(step: Step) -> bool:
    return step.role == "assistant" and not step.service and bool(step.body or not step.changes)
