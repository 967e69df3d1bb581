"""The view model of one task: its trials, grouped by how they ended."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from everyrun.records import BASE, Trial
from everyrun.report.views.run import FAILURE_KINDS
from everyrun.report.views.trial import has_state, wrong_rows

_ORDER = ("failed", "errored", "unscored", "passed")


@dataclass(frozen=True, slots=True)
class EndState:
    """Trials of one variant that left the same rows wrong, or none."""

    trials: list[Trial]

    @property
    def example(self) -> Trial:
        return self.trials[0]

    @property
    def title(self) -> str:
        trial = self.example
        if trial.outcome == "failed":
            if trial.failure_kind == "other":
                check = (
                    f"the check “{trial.failed_check}”" if trial.failed_check else "another check"
                )
                return f"Right rows, but {check} failed" if has_state(trial) else "Failed"
            return FAILURE_KINDS[trial.failure_kind][0] if trial.failure_kind else "Failed"
        if trial.outcome == "passed":
            return "As expected" if has_state(trial) else "Passed"
        return "Errored, so not scored" if trial.outcome == "errored" else "No verdict"


def _state(trial: Trial) -> Hashable:
    # By differences and not by changes, which also hold ignored columns such as generated ids.
    wrong = frozenset(map(str, wrong_rows(trial)))
    why = None if wrong or trial.outcome == "passed" else trial.problem
    return trial.outcome, trial.failure_kind, trial.harmful, wrong, why


class TaskView:
    """One task's trials in every variant. `passed` and `graded` count the base variant's."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = trials
        outcomes = [trial.outcome for trial in trials if trial.variant == BASE]
        self.passed = outcomes.count("passed")
        self.graded = self.passed + outcomes.count("failed")

    @cached_property
    def end_states(self) -> dict[str, list[EndState]]:
        """By variant: harm first, then other failures, and of each the commonest."""
        groups: dict[str, dict[Hashable, list[Trial]]] = {}
        for trial in self.trials:
            groups.setdefault(trial.variant, {}).setdefault(_state(trial), []).append(trial)
        return {
            variant: sorted(
                map(EndState, own.values()),
                key=lambda state: (
                    not state.example.harmful,
                    _ORDER.index(state.example.outcome),
                    -len(state.trials),
                ),
            )
            for variant, own in groups.items()
        }

    @cached_property
    def failure(self) -> Trial | None:
        """A trial of the first of the end states that are failures."""
        examples = (state.example for own in self.end_states.values() for state in own)
        return next((each for each in examples if each.outcome == "failed" and each.steps), None)
