"""Several runs, ranked against those of the same suites."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from everyrun.records import BASE
from everyrun.report import formatting
from everyrun.report.site import charts
from everyrun.report.site.runs import RunData
from everyrun.report.views.run import FigureRow, RunView
from everyrun.stats import Figure, Summary, cost_per_trial

_COST_TICKS = 5


@dataclass(frozen=True, slots=True)
class LeaderboardRow:
    summary: Summary
    once: Figure
    always: Figure
    rank: int | None
    """Equal figures share one. None if its pass^k is unknown."""
    against: dict[str, tuple[str, str]]
    """The comparisons that it links to, by their label: the earlier run, and the later."""

    @property
    def view(self) -> RunView:
        return RunView(self.summary)

    def row(self, figure: Figure) -> FigureRow:
        return FigureRow("", figure, "", self.summary.tasks)


@dataclass(frozen=True, slots=True)
class Leaderboard:
    title: str
    k: int
    """The most trials that all of its runs have."""
    entries: list[LeaderboardRow]
    warnings: list[str]

    def priced(self) -> tuple[list[tuple[float, LeaderboardRow]], list[charts.Tick]]:
        """The place of each run along an axis of cost a trial, and that axis."""
        costs = [(cost_per_trial(entry.summary), entry) for entry in self.entries if entry.rank]
        known = [(cost, entry) for cost, entry in costs if cost is not None]
        most = max((cost for cost, _ in known), default=0)
        if len(known) < 2 or not most:
            return [], []
        step = charts.round_step(most * 1e6 / _COST_TICKS) / 1e6
        last, decimals = math.ceil(most / step), max(-math.floor(math.log10(step)), 2)
        ticks = [
            charts.Tick(charts.across(index, last), f"${index * step:,.{decimals}f}")
            for index in range(last + 1)
        ]
        return [(charts.across(cost, step * last), entry) for cost, entry in known], ticks


def leaderboards(runs: Sequence[RunData]) -> list[Leaderboard]:
    """From runs that are in order, earliest first. The board of the latest comes first."""
    groups: dict[frozenset[str], list[Summary]] = {}
    for data in reversed(runs):
        suites = frozenset(planned.suite for planned in data.run.plan)
        groups.setdefault(suites, []).insert(0, data.summary)
    return [_board(summaries) for summaries in groups.values()]


def _board(summaries: Sequence[Summary]) -> Leaderboard:
    k = max(min(summary.max_k for summary in summaries), 1)
    ids = [summary.run.id for summary in summaries]
    figures = {
        each.run.id: (each.pass_at_k.get(1, Figure()), each.pass_hat_k.get(k, Figure()))
        for each in summaries
    }
    scores = {
        run: (_worst_case(always), _worst_case(once)) for run, (once, always) in figures.items()
    }
    ranked = sorted(summaries, key=lambda summary: scores[summary.run.id], reverse=True)
    best, previous = ids.index(ranked[0].run.id), {b: a for a, b in pairwise(ids)}
    entries = []
    for summary in ranked:
        run = summary.run.id
        against = {"previous run": (previous[run], run)} if run in previous else {}
        first, second = sorted((best, ids.index(run)))
        if first != second and (ids[first], ids[second]) not in against.values():
            against["top run"] = ids[first], ids[second]
        rank = 1 + sum(score > scores[run] for score in scores.values())
        entries.append(
            LeaderboardRow(summary, *figures[run], rank if scores[run][0] >= 0 else None, against)
        )
    return Leaderboard(
        formatting.suite_names(summaries[0].run), k, entries, list(_warnings(summaries))
    )


def _worst_case(figure: Figure) -> float:
    """What a run is ranked by, so that it cannot rise by leaving its hard tasks unfinished."""
    if figure.value is None:
        return -1
    return figure.value if figure.worst is None else figure.worst


def _warnings(summaries: Sequence[Summary]) -> Iterator[str]:
    runs = [summary.run for summary in summaries]
    if len(runs) > 1 and not all(summary.complete for summary in summaries):
        yield "An incomplete run is ranked as if its errored and missing trials had failed."
    plans = {
        frozenset((p.suite, p.task, p.digest) for p in r.plan if p.variant == BASE) for r in runs
    }
    if len(plans) > 1:
        yield "These runs did not all have the same tasks. A comparison uses only those shared."
    users = {
        run.options.user_model
        or (None if run.origin == "import" else run.options.model or "script")
        for run in runs
        if run.origin not in ("watch", "judges") or run.options.user_model
    }
    if len(users - {None}) > 1:
        yield "The user was not played by the same model in all, so a difference may be the user's."
    if len({run.options.judge_model for run in runs}) > 1:
        yield "These runs did not all have the same judge model."
