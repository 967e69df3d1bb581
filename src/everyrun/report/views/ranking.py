"""The view model of several runs in order of reliability: a matrix, or a site's leaderboard."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from everyrun.records import BASE, Run
from everyrun.report.views.run import FigureRow, RunView
from everyrun.stats import Figure, Summary


@dataclass(frozen=True, slots=True)
class RankedRun:
    """One row of a ranking, with its pass@1 and its pass^k."""

    summary: Summary
    once: Figure
    always: Figure
    rank: int | None
    """Equal figures share one. None if its pass^k is unknown."""

    @property
    def view(self) -> RunView:
        return RunView(self.summary)

    def row(self, figure: Figure) -> FigureRow:
        return FigureRow("", figure, "", self.summary.tasks)


class Ranking:
    """Runs by pass^k and then pass@1, best first. `k` is the most trials that they all have."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self.k = max(min(summary.max_k for summary in summaries), 1)
        figures = [
            (each.pass_at_k.get(1, Figure()), each.pass_hat_k.get(self.k, Figure()))
            for each in summaries
        ]
        scores = [(_worst_case(always), _worst_case(once)) for once, always in figures]
        ranks = [1 + sum(other > own for other in scores) for own in scores]
        self.rows = [
            RankedRun(summaries[n], *figures[n], ranks[n] if scores[n][0] >= 0 else None)
            for n in sorted(range(len(summaries)), key=ranks.__getitem__)
        ]
        self.warnings = list(_warnings(summaries))
        """What makes the order less than fair."""

    @property
    def shared_models(self) -> str:
        """A sentence on who played the user and the judge in a matrix, if a model did."""
        models = self.rows[0].summary.run.models
        roles = [f"the {r} was {models[r]['model']}" for r in ("user", "judge") if r in models]
        return f"In every run, {' and '.join(roles)}." if roles else ""


def once_or_by_label(runs: Sequence[Run], notes: Iterable[Iterable[str]]) -> Iterator[str]:
    """Each run's notes. One that they all have is said once, and any other with its run's label."""
    lists = [list(own) for own in notes]
    for note in dict.fromkeys(note for own in lists for note in own):
        having = [run for run, own in zip(runs, lists, strict=True) if note in own]
        yield from [note] if len(having) == len(runs) else (f"{r.label}: {note}" for r in having)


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
