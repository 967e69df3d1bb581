"""The view model of a comparison of two runs."""

from collections.abc import Iterator

from everyrun.records import BASE
from everyrun.report.formatting import count, percent, task_name
from everyrun.stats import Comparison
from everyrun.stats.comparison import FigureChange
from everyrun.stats.drift import p_in_words
from everyrun.stats.regressions import RegressionTest

_VERDICTS = {
    "worse": "B is worse than A on these tasks, by more than noise",
    "better": "B is better than A on these tasks, by more than noise",
    "no_change": "No change beyond noise",
    "incomplete": "Incomplete: trials that were interrupted or not played could make B worse",
}
_LEFT_OUT = {
    "only_in_a": ("task", "only in A"),
    "only_in_b": ("task", "only in B"),
    "edited": ("task", "edited between the runs"),
    "ungraded": ("task", "with no graded trial in one run"),
    "variants": ("variant", "of A's that B lacks or has edited"),
}


class ComparisonView:
    """What is said of a comparison.

    `findings` says what got worse, harm first. `notes` qualify the verdict, and `left_out` names
    the tasks not compared, by the reason.
    """

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.verdict = comparison, _verdict(comparison)
        self.figures = dict(_figures(comparison))
        self.findings = [
            f"{_describe(each, comparison)} ({p_in_words(each.p_value)})"
            for each in _distinct(comparison.regressions)
        ]
        self.notes = list(_notes(comparison))
        self.left_out = dict(_left_out(comparison))


def _verdict(comparison: Comparison) -> str:
    if not comparison.tasks and comparison.verdict != "worse":
        return "Nothing to compare"
    verdict = _VERDICTS[comparison.verdict]
    if comparison.verdict == "no_change" and comparison.leaves_out_tasks:
        return f"{verdict} in the {count(comparison.tasks, 'task')} that could be compared"
    return verdict


def _figures(comparison: Comparison) -> Iterator[tuple[str, FigureChange]]:
    for variant, change in {BASE: comparison.base, **comparison.by_variant}.items():
        where = "" if variant == BASE else f", {variant}"
        yield f"pass@1{where}", change.pass_at_1
        if change.k > 1 and not comparison.b.run.regressed_at:
            yield f"pass^{change.k}{where}", change.pass_hat_k
        if change.safe_hat_k.a is not None:
            yield f"safe^{change.k}{where}", change.safe_hat_k


def _distinct(findings: list[RegressionTest]) -> list[RegressionTest]:
    """Harm first, and single tasks before all. One that another restates is left out."""
    shown: list[RegressionTest] = []
    said: set[object] = set()
    order = sorted(
        findings, key=lambda each: (not each.is_of_harm, not each.task, each.is_of_falls)
    )
    for each in order:
        varying = tuple(pair for pair in each.counted if pair.varies)
        counts = each.variant, each.measure == "pass^k" and len(varying) > 1, varying
        if each.is_of_falls:
            like = [f for f in findings if f.variant == each.variant and not f.is_of_falls]
            like = [f for f in like if f.is_of_harm == each.is_of_harm and f.measure != "pass^k"]
            if len(like) >= len(varying) or not all(finding.task for finding in like):
                continue
        if (each.suite, each.task, counts) not in said:
            shown.append(each)
            said |= {(each.suite, each.task, counts), (None, None, counts)}
    return shown


def _describe(finding: RegressionTest, comparison: Comparison) -> str:
    subject = "All tasks"
    if finding.task:
        subject = task_name(comparison.b, finding.suite or "", finding.task)
    elif finding.is_of_falls:
        subject = "The tasks that got worse, together"
    subject += "" if finding.variant == BASE else f", with {finding.variant}"
    if finding.measure == "pass^k":
        change = comparison.by_variant.get(finding.variant, comparison.base).pass_hat_k
        return f"{subject}: pass^{comparison.k} {percent(change.a)} → {percent(change.b)}"
    if finding.is_of_harm:
        before, after = (f"{trials - safe}/{trials}" for safe, trials in finding.totals)
        return f"{subject}: harmful trials {before} → {after}"
    before, after = (f"{passes}/{trials}" for passes, trials in finding.totals)
    return f"{subject}: passed {before} → {after}"


def _left_out(comparison: Comparison) -> Iterator[tuple[str, str]]:
    for reason, (noun, why) in _LEFT_OUT.items():
        if tasks := comparison.left_out[reason]:
            names = _with_results(tasks, comparison) if reason == "edited" else ", ".join(tasks)
            yield f"Left out, {count(len(tasks), noun)} {why}", names


def _with_results(names: list[str], comparison: Comparison) -> str:
    """Each task with its passes in both runs, those that now pass least first."""
    old, new = ({f"{t.suite}/{t.task}": t for t in s.by_task} for s in (comparison.a, comparison.b))
    names = sorted(names, key=lambda name: new[name].passed / max(new[name].graded, 1))
    return ", ".join(
        f"{name} ({old[name].passed}/{old[name].graded} → {new[name].passed}/{new[name].graded})"
        for name in names
    )


def _notes(comparison: Comparison) -> Iterator[str]:
    if not comparison.tasks:
        return
    if lead := comparison.unsettled:
        more = comparison.more_trials
        needs = f"About {more:,} more trials of each task, in both runs, would show it"
        yield (
            f"Cannot tell whether this fall is real. {_describe(lead, comparison)}. "
            f"{needs if more else 'Even 20 times the trials would not reliably show it'}."
        )
    for letter, side in (("A", comparison.a), ("B", comparison.b)):
        if unknown := side.harm_unknown:
            yield (
                f"{count(unknown, 'trial')} of {letter} may or may not have done harm. A change in "
                "harm is called only if it holds either way."
            )
    if comparison.look > 1:
        yield (
            f"Trials were added, so this is look {comparison.look}. The p-value allows for the "
            "earlier looks: all of them together raise a false alarm at most 5% of the time."
        )
    if comparison.verdict == "better":
        change = comparison.base.pass_at_1.difference
        if (change.low or 0) <= 0 <= (change.high or 0):
            yield "The interval is for other tasks like these, and it does not rule out 0 there."
    if comparison.verdict == "worse":
        return
    if comparison.smallest_change is None:
        yield "So few trials could not reliably have shown a change of any size."
    else:
        least = f"{comparison.smallest_change * 100:.1f} points"
        yield f"This many trials would show a change of {least} in pass@1 four times in five."
