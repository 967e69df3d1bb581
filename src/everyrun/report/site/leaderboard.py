"""A site's runs, each ranked only against runs like it, and the comparisons between them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from everyrun.records import Run
from everyrun.report import formatting
from everyrun.report.site import charts
from everyrun.report.views.ranking import MatrixTable, RankedRun, Ranking, like_with_like
from everyrun.stats import Summary

Pair = tuple[str, str]
"""The ids of a comparison's runs, the earlier first."""

MOST_RUNS_COMPARED = 10
"""A written site with at most this many runs compares every pair."""
_COST_TICKS = 5


class Leaderboard(Ranking):
    """The ranking of some runs, given earliest first, with its links and its chart of cost."""

    def __init__(self, summaries: Sequence[Summary], is_matrix: bool) -> None:
        super().__init__(summaries)
        self.title = formatting.suite_names(summaries[0].run)
        self.ids = [summary.run.id for summary in summaries]
        in_order = sorted(self.rows, key=self._place)
        self.matrix = MatrixTable(in_order) if is_matrix else None

    def _place(self, row: RankedRun) -> int:
        return self.ids.index(row.summary.run.id)

    def comparisons(self, row: RankedRun) -> dict[str, Pair]:
        """Those that a row links to, by their label."""
        ids, own = self.ids, self._place(row)
        links = {"previous run": (ids[own - 1], ids[own])} if own and not self.matrix else {}
        first, second = sorted((self._place(self.rows[0]), own))
        if first != second and (ids[first], ids[second]) not in links.values():
            links["top run"] = ids[first], ids[second]
        return links

    def priced(self) -> tuple[list[tuple[charts.Spot, RankedRun]], list[charts.Tick]]:
        """The place of each run by cost a trial and pass^k, and the axis of cost."""
        costs = [(entry.summary.cost_per_trial, entry) for entry in self.rows if entry.rank]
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
        spots = charts.spots(
            [(cost / step / last, entry.base.always.figure.value or 0) for cost, entry in known]
        )
        return [(spot, entry) for spot, (_, entry) in zip(spots, known, strict=True)], ticks


class RunList:
    """From summaries that are in order, earliest first. Each of its lists has the latest first.

    A run is on one or more `boards`, or has no run like it and is `unranked`, or is `derived`: a
    replay or a run of forks, which is no new measurement of an agent.
    """

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self.summaries = summaries
        self.derived = [each for each in reversed(summaries) if _is_derived(each.run)]
        measured = [each for each in summaries if not _is_derived(each.run)]
        matrices: defaultdict[str, list[Summary]] = defaultdict(list)
        for each in measured:
            if each.run.matrix and each.run.origin == "run":
                matrices[each.run.matrix].append(each)
        groups = [(own, True) for own in matrices.values() if own[1:]]
        in_matrices = [_ids(own) for own, _ in groups]
        groups += [
            (own, False)
            for own in like_with_like(measured)
            if own[1:] and not any(_ids(own) <= ids for ids in in_matrices)
        ]
        place = {each.run.id: index for index, each in enumerate(summaries)}
        groups.sort(key=lambda group: -place[group[0][-1].run.id])
        self.boards = [Leaderboard(*group) for group in groups]
        ranked = {each.run.id for own, _ in groups for each in own}
        self.unranked = [each for each in reversed(measured) if each.run.id not in ranked]

    @property
    def compares_all(self) -> bool:
        return len(self.summaries) <= MOST_RUNS_COMPARED

    def pairs(self) -> list[Pair]:
        """Those to write: all, or of many runs the linked ones and each against the first."""
        ids = [each.run.id for each in self.summaries]
        if self.compares_all:
            return list(combinations(ids, 2))
        linked = (
            p for board in self.boards for r in board.rows for p in board.comparisons(r).values()
        )
        return list(dict.fromkeys([*linked, *((ids[0], other) for other in ids[1:])]))

    def suggested(self) -> list[str]:
        """The two runs that the picker starts with: the latest pair that is ranked together."""
        ids = self.boards[0].ids if self.boards else [each.run.id for each in self.summaries]
        return ids[-2:]


def _is_derived(run: Run) -> bool:
    return bool(run.parent or run.options.replay or run.origin == "replay")


def _ids(summaries: Sequence[Summary]) -> set[str]:
    return {each.run.id for each in summaries}
