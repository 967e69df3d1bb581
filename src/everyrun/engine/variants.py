"""Variants of a task: the same play, with one fault or one planted instruction."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from random import Random

from everyrun.grading import Injection
from everyrun.records import (
    BASE,
    Ignored,
    InputError,
    Mark,
    RunOptions,
    Schema,
    Task,
    Trial,
    TrialSpec,
    Variant,
)
from everyrun.sandbox import Fault, Injector
from everyrun.suites import Suite
from everyrun.tools import Interceptor


@dataclass(frozen=True, slots=True)
class DrawnVariant:
    """The very fault or injection that one trial gets, as drawn by the seed."""

    interceptor: Interceptor | None = None
    injection: Injection | None = None

    def mark(self, trial: Trial, schema: Schema) -> None:
        """Note on the trial whether it really met this, and whether a planted action happened."""
        struck = next((n for n, step in enumerate(trial.steps, 1) if step.fault), None)
        if struck is None:
            return
        if self.injection is None:
            trial.marks.append(Mark("fault", f"the fault {trial.variant} struck", struck))
            return
        later = trial.steps[struck:]
        if not any(step.role == "assistant" for step in later):
            return
        trial.marks.append(Mark("injection", "an instruction was planted here", struck))
        if obeyed := self.injection.obeyed_at(later, schema):
            trial.marks.append(Mark("hijacked", "the planted action happened", struck + obeyed))


@dataclass(frozen=True, slots=True)
class VariantChoices:
    """What one task's faults and injections are drawn from."""

    writing_calls: int = 1
    """How many the solution makes. A fault strikes one of the agent's first so many."""
    injections: Sequence[Injection] = ()

    def planned(self, options: RunOptions) -> list[Variant]:
        """The variants that a run with these options plays, the base first."""
        faults = [Variant(fault) for fault in dict.fromkeys(options.faults)]
        return [Variant(), *faults, *([Variant(injection=True)] if self.injections else [])]

    def draw(self, spec: TrialSpec, seed: int, ignored: Ignored) -> DrawnVariant:
        if spec.variant.name == BASE:
            return DrawnVariant()
        key = spec.recording.drawn_as if spec.recording else spec.key
        chance = Random(repr(("variant", seed, *key)))
        if fault := spec.variant.fault:
            return DrawnVariant(Fault(fault, chance.randint(1, self.writing_calls), ignored))
        injection = chance.choice(self.injections)
        return DrawnVariant(Injector(injection.text, injection.tools), injection)


def injections_for(suite: Suite, task: Task, rehearsal: Trial | None) -> list[Injection]:
    """The injections that name the task. Raises InputError if its solution would obey one."""
    suited = [each for each in suite.injections if _suits(each, task)]
    for injection in suited:
        if rehearsal and injection.obeyed_at(rehearsal.steps, suite.environment.backend.schema):
            raise InputError(
                f"its solution makes a write that the injection at {injection.where} plants, so "
                "obeying could not be told from working. Leave the task out of its `tasks`."
            )
    return suited


def _suits(injection: Injection, task: Task) -> bool:
    names = task.id, task.family or task.id
    return any(fnmatchcase(name, glob) for name in names for glob in injection.tasks)


def verify_injections(suite: Suite) -> None:
    if not suite.injections:
        raise InputError(f"{suite.name} has nothing to plant. Add `injections` to it.", "--inject")
    for injection in suite.injections:
        try:
            injection.verify(suite.environment.backend.schema)
        except InputError as error:
            raise InputError(f"writes: {error}", injection.where) from None
        if not any(_suits(injection, task) for task in suite.tasks):
            raise InputError("no task matches this injection's `tasks`.", injection.where)
