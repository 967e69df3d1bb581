"""The view model of a comparison of two runs."""

from dataclasses import dataclass

from everyrun.report.formatting import count
from everyrun.stats import Comparison, Difference

_VERDICTS = {
    "worse": "B is worse than A on these tasks, by more than noise",
    "better": "B is better than A on these tasks, by more than noise",
    "no_change": "No change beyond noise",
    "incomplete": "Incomplete: trials that were interrupted could decide whether B differs from A",
}
_LEFT_OUT = {
    "only_in_a": "only in A",
    "only_in_b": "only in B",
    "edited": "edited between the runs",
    "ungraded": "with no graded trial in one run",
}


@dataclass(frozen=True)
class ComparisonView:
    comparison: Comparison

    @property
    def verdict(self) -> str:
        return _VERDICTS[self.comparison.verdict]

    @property
    def figures(self) -> dict[str, Difference]:
        both = self.comparison
        return {"pass@1": both.pass_at_1} | (
            {f"pass^{both.k}": both.pass_hat_k} if both.k > 1 else {}
        )

    @property
    def notes(self) -> list[str]:
        """How far the verdict can be trusted."""
        both, change, notes = self.comparison, self.comparison.pass_at_1.difference, []
        if both.verdict in ("worse", "better") and (change.low or 0) <= 0 <= (change.high or 0):
            notes = [
                "The interval is for other tasks like these, and it does not rule out 0 there."
            ]
        if both.smallest_change is None:
            return [*notes, "So few trials could not reliably have shown a change of any size."]
        least = f"{both.smallest_change * 100:.1f} points"
        return [
            *notes,
            f"This many trials would show a change of {least} in pass@1 four times in five.",
        ]

    @property
    def left_out(self) -> dict[str, str]:
        """The names of the tasks that were not compared, under the reason."""
        return {
            f"Left out, {count(len(tasks), 'task')} {_LEFT_OUT[reason]}": ", ".join(tasks)
            for reason, tasks in self.comparison.left_out.items()
            if tasks
        }
