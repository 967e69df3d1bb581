"""One trial, from a fresh database to a verdict."""

import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from everyrun.agents import Episode
from everyrun.engine.cast import Cast
from everyrun.engine.variants import Variants
from everyrun.grading import SchemaChanges, grade
from everyrun.models import Model
from everyrun.records import (
    SCHEMA,
    EveryrunError,
    Evidence,
    Outage,
    RunOptions,
    State,
    Step,
    StopRun,
    Task,
    Trial,
    describe,
)
from everyrun.suites import Suite


@dataclass(frozen=True, slots=True)
class Case:
    """A task that is ready to be played and graded."""

    suite: Suite
    task: Task
    variants: Variants = field(default_factory=Variants)
    solution: Trial | None = None
    """Its solution as it was played, if the task expects the changes that this made."""

    @property
    def name(self) -> str:
        return f"{self.suite.name}/{self.task.id}"

    @property
    def solution_writes(self) -> list[str]:
        changes = self.solution.changes if self.solution else []
        return sorted({change.table for change in changes})

    def trial(self, number: int = 0) -> Trial:
        return Trial(suite=self.suite.name, task=self.task.id, number=number)


async def play(trial: Trial, case: Case, cast: Cast, options: RunOptions) -> None:
    """Fill in the trial. Only Outage and StopRun are raised: any other break errors the trial."""
    task, environment, started = case.task, case.suite.environment, time.monotonic()
    trial.started_at = datetime.now(UTC).isoformat(timespec="milliseconds")
    try:
        variation = case.variants.draw(trial, options.seed, environment.ignored)
        async with environment.open(task, options.limits) as sandbox:
            sandbox.twist = variation.twist
            user = cast.user_for(task)
            episode = Episode(trial, task, sandbox, user, options.limits, options.seed)
            await episode.run(cast.agent.play(episode))
            variation.mark(trial, sandbox.schema)
            await judge(trial, case, sandbox, cast.judge_model)
    except (Outage, StopRun):
        raise
    except Exception as error:
        # Trouble in removing the sandbox must not turn a verdict into a second try.
        if trial.outcome == "unscored":
            mark_errored(trial, error)
    finally:
        trial.seconds = round(time.monotonic() - started, 4)


async def judge(trial: Trial, case: Case, state: State, model: Model | None) -> None:
    task, ignored = case.task, case.suite.environment.ignored
    ask = _asker(model, trial) if model else None
    graders, expected = task.graders, task.schema_changes
    if expected is not None and any(c.table == SCHEMA for c in (*expected, *trial.changes)):
        graders = (SchemaChanges(expected), *graders)
    await grade(graders, Evidence(trial, state, ignored, task.now, task.context, ask))


def _asker(model: Model, trial: Trial) -> Callable[[str], Awaitable[str]]:
    async def ask(prompt: str) -> str:
        completion = await model.complete([Step("user", prompt)])
        trial.spend("judge", completion.usage)
        return completion.step.text

    return ask


def mark_errored(trial: Trial, error: BaseException) -> None:
    trial.outcome, trial.failure_kind, trial.silent, trial.ended = "errored", None, False, None
    trial.problem = describe(error).strip().partition("\n")[0]
    expected = isinstance(error, EveryrunError)
    trial.error = describe(error) if expected else "".join(traceback.format_exception(error))
