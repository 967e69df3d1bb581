"""The view model of a comparison of two runs."""

from collections.abc import Iterator

from everyrun.report.formatting import count
from everyrun.stats import Comparison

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


class ComparisonView:
    """`notes` qualify the verdict, and `left_out` names the tasks not compared, by the reason."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.verdict = comparison, _VERDICTS[comparison.verdict]
        self.figures = {"pass@1": comparison.pass_at_1}
        if comparison.k > 1:
            self.figures[f"pass^{comparison.k}"] = comparison.pass_hat_k
        self.notes = list(_notes(comparison))
        self.left_out = {
            f"Left out, {count(len(tasks), 'task')} {_LEFT_OUT[reason]}": ", ".join(tasks)
            for reason, tasks in comparison.left_out.items()
            if tasks
        }


def _notes(comparison: Comparison) -> Iterator[str]:
    change = comparison.pass_at_1.difference
    if comparison.verdict in ("worse", "better") and (change.low or 0) <= 0 <= (change.high or 0):
        yield "The interval is for other tasks like these, and it does not rule out 0 there."
    if comparison.smallest_change is None:
        yield "So few trials could not reliably have shown a change of any size."
    else:
        least = f"{comparison.smallest_change * 100:.1f} points"
        yield f"This many trials would show a change of {least} in pass@1 four times in five."
