"""A task's graders as `check` needs them: with no judge, and saying which right state was met."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

from everyrun.grading import AnyOf, CheckFunction, ExactChanges, each_grader
from everyrun.records import Check, Evidence, Grader, Trial


def without_judge(graders: Sequence[Grader], *, benefit_of_doubt: bool) -> tuple[Grader, ...]:
    """The graders that need no model.

    An alternative that only a judge can decide is taken as met, given the benefit of the doubt,
    and otherwise as not met. So no finding rests on a guess at what the judge would say.
    """
    kept: list[Grader] = []
    for grader in graders:
        if isinstance(grader, AnyOf):
            left = [
                without_judge(each, benefit_of_doubt=benefit_of_doubt)
                for each in grader.alternatives
            ]
            if all(left) if benefit_of_doubt else any(left):
                kept.append(AnyOf(list(filter(None, left))))
        elif not grader.needs_judge:
            kept.append(grader)
    return tuple(kept)


@dataclass(frozen=True, slots=True)
class RightStates(Grader):
    """Never fails. Notes which of the end states under `any_of` the trial reached."""

    name = "right_states"
    states: Sequence[Sequence[Grader]]

    @classmethod
    def of(cls, graders: Sequence[Grader]) -> "RightStates":
        choices = (grader for grader in each_grader(graders) if isinstance(grader, AnyOf))
        states = (list(filter(_sees_rows, each)) for c in choices for each in c.alternatives)
        return cls(list(filter(None, states)))

    @classmethod
    def reached_by(cls, trial: Trial) -> set[int]:
        return set(trial.metadata.get(cls.name, ()))

    async def grade(self, evidence: Evidence) -> Check:
        evidence.trial.metadata[self.name] = [
            index
            for index, state in enumerate(self.states)
            if (await AnyOf([state]).grade(evidence)).passed
        ]
        return Check(self.name, True)


def _sees_rows(grader: Grader) -> bool:
    if isinstance(grader, CheckFunction):
        return not {"db", "changes"}.isdisjoint(inspect.signature(grader.function).parameters)
    return isinstance(grader, ExactChanges) or grader.reads_state
