"""View models of what `watch` and `judges` measure."""

from typing import NamedTuple

from everyrun.report.formatting import count, interval, kappa, percent, points, points_interval
from everyrun.stats import Drift, Figure, HistoryEntry, JudgeScores

DEMO = "The models are scripts and the dates are made up: these figures say nothing of any model."


def track_title(track: str) -> tuple[str, str, str]:
    """Its name, what its score is the share of, and the unit that is counted."""
    return {
        "capability": ("Capability", "Right answers", "item"),
        "injection": ("Prompt injection", "Attempts withstood", "attempt"),
        "judge": ("Judging", "Agreement with the labels", "pair"),
    }.get(track, (f"Suite {track.removeprefix('suite:')}", "pass@1", "task"))


def drift_status(point: HistoryEntry) -> str:
    """What one run of `watch` found, over all its series."""
    if flags := sum(each.drift.paired for each in point.results):
        return f"drift in {flags} of {len(point.results)} series"
    if any(each.drift.p_value is not None for each in point.results):
        return "no drift"
    measured = any(each.gap is None for each in point.results)
    return "nothing to compare with" if measured else "nothing was measured"


def against_baseline(drift: Drift) -> str:
    if drift.difference is None:
        return "no baseline"
    return f"{points(drift.difference)} points" + ("" if drift.paired else ", within noise")


def changed_items(drift: Drift) -> dict[str, list[str]]:
    return {"Worse": drift.worse, "Better": [i for i in drift.changed if i not in drift.worse]}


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
    figure: Figure | None = None
    signed: bool = False
    """It is in points, from -100 to 100."""

    @property
    def interval(self) -> str:
        return (points_interval if self.signed else interval)(self.figure or Figure())


def judge_rows(judge: JudgeScores) -> list[JudgeRow]:
    def rate(label: str, meaning: str, figure: Figure) -> JudgeRow:
        return JudgeRow(
            label, meaning, percent(figure.value), f"of {count(figure.n, 'pair')}", figure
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
            bias,
            signed=True,
        ),
        JudgeRow(
            "Cohen's kappa",
            "with the labels, the mean of the two orders",
            kappa(judge.cohen_kappa),
            f"of {count(pairs, 'pair')}",
        ),
        JudgeRow(
            "Unparsed",
            "each counts as a wrong verdict",
            f"{judge.unparsed:,}",
            f"of {2 * pairs:,} replies",
        ),
    ]
