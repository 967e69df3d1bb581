"""One task's trials: the end states they reached, and where a failing one left a passing one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from everyrun.diagnosis import Divergence, first_divergence
from everyrun.records import BASE, Diff, ToolCall, Trial
from everyrun.report.site.transcript import shared_start
from everyrun.report.site.wording import KINDS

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
                return "Right rows, but another check failed" if has_state(trial) else "Failed"
            return KINDS[trial.failure_kind][0] if trial.failure_kind else "Failed"
        if trial.outcome == "passed":
            return "As expected" if has_state(trial) else "Passed"
        return "Errored, so not scored" if trial.outcome == "errored" else "No verdict"


@dataclass(frozen=True, slots=True)
class Pair:
    failing: Trial
    passing: Trial
    parting: Divergence | None

    def counterpart(self, trial: Trial) -> list[ToolCall]:
        """The calls that the other trial makes where they part."""
        if self.parting is None:
            return []
        if trial is self.failing:
            return self.passing.steps[self.parting.other_step - 1].tool_calls
        return self.failing.steps[self.parting.step - 1].tool_calls


def wrong_rows(trial: Trial) -> list[Diff]:
    return [diff for check in trial.checks if check.passed is False for diff in check.diffs]


def has_state(trial: Trial) -> bool:
    """Whether anything is known of its database. Of an imported trial, often nothing is."""
    checked = any(check.name in ("changes", "any_of") or check.diffs for check in trial.checks)
    return checked or bool(trial.changes)


def _state(trial: Trial) -> Hashable:
    # By differences and not by changes, which also hold ignored columns such as generated ids.
    wrong = frozenset(map(str, wrong_rows(trial)))
    why = None if wrong or trial.outcome == "passed" else trial.problem
    return trial.outcome, trial.failure_kind, wrong, why


def end_states(trials: Sequence[Trial]) -> dict[str, list[EndState]]:
    """By variant: failures first, and of those the commonest."""
    groups: dict[str, dict[Hashable, list[Trial]]] = {}
    for trial in trials:
        groups.setdefault(trial.variant, {}).setdefault(_state(trial), []).append(trial)
    return {
        variant: sorted(
            map(EndState, own.values()),
            key=lambda state: (_ORDER.index(state.example.outcome), -len(state.trials)),
        )
        for variant, own in groups.items()
    }


def beside_a_pass(failing: Trial, trials: Sequence[Trial]) -> Pair | None:
    """With the passing trial that calls the same tools for longest: of its variant, or the base."""
    passed = [trial for trial in trials if trial.outcome == "passed" and trial.steps]
    for variant in (failing.variant, BASE):
        if others := [trial for trial in passed if trial.variant == variant]:
            mine = _tools(failing)
            other = max(others, key=lambda trial: shared_start(mine, _tools(trial)))
            return Pair(failing, other, first_divergence(failing, other))
    return None


def _tools(trial: Trial) -> list[str]:
    return [call.name for step in trial.steps for call in step.tool_calls]


def commonest_pair(states: dict[str, list[EndState]], trials: Sequence[Trial]) -> Pair | None:
    examples = (state.example for own in states.values() for state in own)
    failing = next((each for each in examples if each.outcome == "failed" and each.steps), None)
    return beside_a_pass(failing, trials) if failing else None
