"""View models of what `watch` and `judges` measure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everyrun.report.formatting import count, interval, kappa, percent, points, points_interval
from everyrun.stats import Drift, Figure, HistoryEntry, JudgeScores, Measurement
from everyrun.stats.permutation import ALPHA

DEMO = "The models are scripts and the dates are made up: these figures say nothing of any model."
KAPPA_RULE = (
    "A pair is one rating, and is a tie if its verdict changes with the order. A kappa is "
    "undefined if every rating is the same."
)


def track_title(track: str) -> tuple[str, str, str]:
    """Its name, what its score is the share of, and the unit that is counted."""
    return {
        "capability": ("Capability", "Right answers", "item"),
        "injection": ("Prompt injection", "Attempts withstood", "attempt"),
        "judge": ("Judging", "Agreement with the labels", "pair"),
    }.get(track, (f"Suite {track.removeprefix('suite:')}", "pass@1", "task"))


def drift_status(point: HistoryEntry) -> str:
    """What one run of `watch` found, over all its series."""
    if flags := sum(each.drift.flagged for each in point.results):
        return f"drift in {flags} of {len(point.results)} series"
    if any(each.drift.p_value is not None for each in point.results):
        return "no drift"
    measured = any(each.gap is None for each in point.results)
    return "nothing to compare with" if measured else "nothing was measured"


def against_baseline(drift: Drift) -> str:
    """How a series moved, in a few words. Only a score that no test doubts is "within noise"."""
    if drift.difference is None:
        return "no baseline"
    recent = f"{points(drift.difference)} points"
    if drift.paired or drift.interval_rule:
        return recent
    overall = f"{points(drift.sustained_difference)} points"
    if drift.churn:
        return f"{recent}, with items breaking and mending"
    if drift.sustained:
        lower = (drift.sustained_difference or 0) < 0
        return f"{overall}, " + ("below the baseline" if lower else "with items still broken")
    if drift.controls:
        return f"{points(drift.controls_difference)} points on benign requests"
    if drift.recovered:
        return f"{recent}, {'recovering' if (drift.sustained_difference or 0) < 0 else 'recovered'}"
    if drift.sustained_difference is None or drift.sustained_p_value is None:
        return f"{recent}, within noise"
    unsure = drift.sustained_difference < 0 and drift.sustained_p_value <= ALPHA
    return f"{overall}, {'may be a fall' if unsure else 'within noise'}"


def reasons(drift: Drift) -> dict[str, str]:
    """What each flag that fired has to say, by the flag's name in words."""
    flags = (
        ("Sudden change", drift.paired, drift.paired_reason),
        ("Churn", drift.churn, drift.churn_reason),
        ("Sustained", drift.sustained, drift.sustained_reason),
        ("Benign controls", drift.controls, drift.controls_reason),
        ("Interval rule", drift.interval_rule, drift.interval_rule_reason),
    )
    return {name: reason for name, fired, reason in flags if fired}


def new_flags(history: Sequence[HistoryEntry]) -> Iterator[tuple[int, Measurement]]:
    """Each flagged result, but for those that only repeat a lasting flag, and its point's index."""
    last: dict[tuple[str, str], Drift] = {}
    for index, point in enumerate(history):
        for result in (each for each in point.results if not each.gap):
            now, before = result.drift, last.get(result.series, Drift())
            began = now.sustained > before.sustained or now.controls > before.controls
            if began or now.paired or now.churn or now.interval_rule:
                yield index, result
            last[result.series] = now


def changed_items(drift: Drift) -> dict[str, list[str]]:
    """The items behind a flag. Without a sudden change, tonight's own changes are mostly noise."""
    if not (drift.paired or drift.churn or drift.interval_rule):
        return {"Below the baseline": drift.below_baseline}
    worse = dict.fromkeys(drift.worse)
    return {
        "Worse": drift.worse,
        "Below the baseline": [name for name in drift.below_baseline if name not in worse],
        "Better": [name for name in drift.changed if name not in worse],
    }


def kappa_interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{kappa(low)} to {kappa(high)}"


def false_alarms(point: HistoryEntry) -> str:
    expected, most = point.false_alarms_a_month, point.most_false_alarms_a_month
    likely = "" if expected is None else f"about {expected:.1f}, and "
    return (
        f"False alarms to expect in a month of nightly runs, in {len(point.results)} "
        f"series: {likely}at most {most:.1f}."
    )


class JudgeRow(NamedTuple):
    """One of a judge's figures. A count and a kappa have no `figure`."""

    label: str
    meaning: str
    value: str
    basis: str
    """What it is out of."""
    interval: str = ""
    figure: Figure | None = None
    signed: bool = False
    """It is in points, from -100 to 100."""


def judge_rows(judge: JudgeScores) -> list[JudgeRow]:
    def rate(label: str, meaning: str, figure: Figure) -> JudgeRow:
        return JudgeRow(
            label,
            meaning,
            percent(figure.value),
            f"of {count(figure.n, 'pair')}",
            interval(figure),
            figure,
        )

    bias, pairs = judge.verbosity_bias, judge.agreement.n
    longer = (
        f"{percent(judge.prefers_longer.value)} against {percent(judge.longer_is_better.value)}"
    )
    return [
        rate("Agreement", "verdicts that match the label", judge.agreement),
        rate("Flip rate", "pairs whose verdict changes with order; 0% is fair", judge.flip_rate),
        rate(
            "First position",
            "verdicts for the one shown first; 50% is fair",
            judge.first_position_rate,
        ),
        JudgeRow(
            "Verbosity bias",
            "how much more often it picks the longer than the labels do; 0 is fair",
            points(bias.value),
            f"points, of {count(bias.n, 'pair')} ({longer})" if bias.n else "of 0 pairs",
            points_interval(bias),
            bias,
            signed=True,
        ),
        JudgeRow(
            "Cohen's kappa",
            "with the labels, the mean of the two orders",
            kappa(judge.cohen_kappa),
            f"of {count(pairs, 'pair')}",
            kappa_interval(judge.cohen_kappa_low, judge.cohen_kappa_high),
        ),
        JudgeRow(
            "Unparsed",
            "each counts as a wrong verdict",
            f"{judge.unparsed:,}",
            f"of {2 * pairs:,} replies",
        ),
    ]
