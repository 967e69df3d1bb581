"""Several runs, ranked against those of the same suites."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from everyrun.records import Run
from everyrun.report import formatting
from everyrun.report.site import charts
from everyrun.report.site.runs import RunData
from everyrun.report.views.ranking import RankedRun, Ranking
from everyrun.stats import Summary, cost_per_trial

_COST_TICKS = 5


@dataclass(frozen=True, slots=True)
class LeaderboardRow(RankedRun):
    against: dict[str, tuple[str, str]]
    """The comparisons that it links to, by their label: the earlier run, and the later."""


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
    groups: dict[tuple[frozenset[str], str], list[Summary]] = {}
    for data in reversed(runs):
        suites = frozenset(planned.suite for planned in data.run.plan)
        groups.setdefault((suites, _kind(data.run)), []).insert(0, data.summary)
    return [_board(summaries) for summaries in groups.values()]


def _kind(run: Run) -> str:
    """Forks and replays are no new measurements of an agent, and are not ranked against those."""
    return ": forks" if run.parent else ": replays" if run.options.replay else ""


def _board(summaries: Sequence[Summary]) -> Leaderboard:
    ranking, ids = Ranking(summaries), [summary.run.id for summary in summaries]
    best, previous = ids.index(ranking.rows[0].summary.run.id), {b: a for a, b in pairwise(ids)}
    entries = []
    for row in ranking.rows:
        run = row.summary.run.id
        against = {"previous run": (previous[run], run)} if run in previous else {}
        first, second = sorted((best, ids.index(run)))
        if first != second and (ids[first], ids[second]) not in against.values():
            against["top run"] = ids[first], ids[second]
        entries.append(LeaderboardRow(row.summary, row.once, row.always, row.rank, against))
    title = formatting.suite_names(summaries[0].run) + _kind(summaries[0].run)
    return Leaderboard(title, ranking.k, entries, ranking.warnings)
