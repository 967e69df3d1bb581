"""The view model of several runs in order of reliability: a matrix, or a site's leaderboard."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from everyrun.records import BASE, Run
from everyrun.report.views.run import GroupRow, variant_rows
from everyrun.stats import Figure, Summary
from everyrun.stats.pairing import Pairing


class RankedRun(NamedTuple):
    """One row of a ranking, with its figures at the ranking's k."""

    summary: Summary
    base: GroupRow
    variants: list[GroupRow]
    rank: int | None
    """Equal figures share one. None if its pass^k is unknown."""


class Ranking:
    """Runs by pass^k, pass@1 and then least harm. `k` is the most trials that they all have."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self.k = max(min(summary.max_k for summary in summaries), 1)
        runs = [(summary, variant_rows(summary, self.k)) for summary in summaries]
        scores = [_score(summary, rows[0]) for summary, rows in runs]
        self.rows: list[RankedRun] = []
        best_first = sorted(zip(scores, runs, strict=True), key=itemgetter(0), reverse=True)
        for score, (summary, (base, *variants)) in best_first:
            rank = 1 + sum(other > score for other in scores)
            is_known = base.always.figure.value is not None
            self.rows.append(RankedRun(summary, base, variants, rank if is_known else None))
        self.warnings = list(_warnings(summaries))
        """What makes the order less than fair."""

    @property
    def shared_models(self) -> str:
        """A sentence on who played the user and the judge in a matrix, if a model did."""
        models = self.rows[0].summary.run.models
        roles = [f"the {r} was {models[r]['model']}" for r in ("user", "judge") if r in models]
        return f"In every run, {' and '.join(roles)}." if roles else ""


class MatrixTable:
    """A matrix's runs by its `axes`: the agent, the model and the variables, where they differ.

    The last axis gives the `columns`, and each combination of the others one of the `rows`.
    """

    def __init__(self, runs: Sequence[RankedRun]) -> None:
        options = [each.summary.run.options for each in runs]
        settings = [{"--agent": o.agent, "--model": o.model, **o.env} for o in options]
        self.axes = [n for n in settings[0] if len({each.get(n) for each in settings}) > 1]
        self.rows: defaultdict[tuple[str, ...], dict[str, RankedRun]] = defaultdict(dict)
        points = [tuple(each.get(name) or "" for name in self.axes) for each in settings]
        # Values that were masked as credentials look alike, and one run would hide another.
        if len(set(points)) < len(points):
            self.axes, points = [], []
        for point, run in zip(points, runs, strict=False):
            self.rows[point[:-1]][point[-1]] = run
        self.columns = list(dict.fromkeys(point[-1] for point in points))


def like_with_like(summaries: Sequence[Summary]) -> list[list[Summary]]:
    """The groups within which runs can be ranked, each in the order that was given.

    A group's runs have the same tasks, none of them edited, and are all scripted or all not. Each
    has over half as many trials as the largest, so that a short run cannot lower the others' k.
    """
    groups: defaultdict[object, list[list[Summary]]] = defaultdict(list)
    for summary in sorted(summaries, key=lambda each: -each.max_k):
        tasks = frozenset((task.suite, task.task) for task in summary.by_task)
        candidates = groups[tasks, summary.run.scripted]
        for group in candidates:
            if 2 * summary.max_k > group[0].max_k and not _has_edits(group[0], summary):
                group.append(summary)
                break
        else:
            candidates.append([summary])
    place = {id(summary): index for index, summary in enumerate(summaries)}
    found = (group for candidates in groups.values() for group in candidates)
    return [sorted(group, key=lambda each: place[id(each)]) for group in found]


def _has_edits(one: Summary, other: Summary) -> bool:
    pair = sorted((one, other), key=lambda each: each.run.created_at)
    return bool(Pairing(*pair).left_out["edited"])


def once_or_by_label(runs: Sequence[Run], notes: Iterable[Iterable[str]]) -> Iterator[str]:
    """Each run's notes. One that they all have is said once, and any other with its run's label."""
    lists = [list(own) for own in notes]
    for note in dict.fromkeys(note for own in lists for note in own):
        having = [run for run, own in zip(runs, lists, strict=True) if note in own]
        yield from [note] if len(having) == len(runs) else (f"{r.label}: {note}" for r in having)


def _score(summary: Summary, base: GroupRow) -> tuple[float, float, float]:
    """What a run is ranked by. The higher is the better."""
    harm = summary.harmful_at_least / (summary.trials.graded or 1)
    return _worst_case(base.always.figure), _worst_case(base.once.figure), -harm


def _worst_case(figure: Figure) -> float:
    """With pending trials failed, so that a run cannot rise by leaving hard tasks unfinished."""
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
