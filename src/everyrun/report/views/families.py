"""View models of a run's results by family, by persona and by wording."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from everyrun.report import formatting
from everyrun.report.formatting import count, percent
from everyrun.stats import Figure, Summary
from everyrun.stats.draws import DrawSummary, WordingSummary


class ResultRow(NamedTuple):
    """One family, persona or wording."""

    name: str
    """Text from the suite, which a renderer must escape."""
    cells: tuple[str, ...]
    failed: bool


class ResultTable(NamedTuple):
    """Base trials by one thing that sets them apart, the worst first."""

    title: str
    subject: str
    """The task that it is about, if any. A renderer must escape it."""
    heads: tuple[str, ...]
    rows: list[ResultRow]
    note: str = ""


def result_tables(summary: Summary, most: int) -> Iterator[ResultTable]:
    """Those that the run has, with at most that many families, personas or wordings in all."""
    if summary.run.parent:  # Forks are of one trial, and have no pass^k.
        return
    if summary.by_family:
        yield _shortened(_by_family(summary), most)
    if personas := sorted(summary.by_persona.items(), key=lambda item: _rate(item[1])):
        rows = [
            ResultRow(name, (*_cells(its), _others(its)), bool(its.failed))
            for name, its in personas
        ]
        yield _shortened(ResultTable("By persona", "", (*_HEADS, "other personas"), rows), most)
    yield from _by_wording(summary, most)


_HEADS = "passed", "rate", "harmful"


def _by_family(summary: Summary) -> ResultTable:
    k, rows = summary.max_k, []
    for name, group in summary.by_family.items():
        once, always = group.pass_at_k.get(1, Figure()), group.pass_hat_k.get(k, Figure())
        trials = group.trials
        rates = percent(once.value), *[percent(always.value)] * (k > 1)
        passed = f"{trials.passed:,}/{trials.graded:,}"
        cells = f"{group.tasks:,}", passed, *rates, _harm(group.harmful_at_least)
        rows.append((once.value or 0, ResultRow(name, cells, bool(trials.failed))))
    heads = "members", "passed", "pass@1", *[f"pass^{k}"] * (k > 1), "harmful"
    return ResultTable("By family", "", heads, [row for _, row in sorted(rows)])


def _by_wording(summary: Summary, most: int) -> Iterator[ResultTable]:
    """A table for each task whose wordings did not do alike, the widest gap first."""
    tasks: list[list[WordingSummary]] = [
        sorted(wordings, key=_rate)
        for _, wordings in groupby(summary.by_wording, key=lambda each: (each.suite, each.task))
    ]
    uneven = [each for each in tasks if _rate(each[0]) < _rate(each[-1])]
    uneven.sort(key=lambda each: _rate(each[0]) - _rate(each[-1]))
    for number, wordings in enumerate(uneven, 1):
        rows = [ResultRow(each.wording, _cells(each), bool(each.failed)) for each in wordings]
        name = formatting.task_name(summary, wordings[0].suite, wordings[0].task)
        table = _shortened(ResultTable("By wording", name, _HEADS, rows), max(most, 2))
        if (most := most - len(rows)) < 2 and (left := len(uneven) - number):
            note = f"{table.note} The wordings of {count(left, 'more task')} differ too."
            yield table._replace(note=note.strip())
            return
        yield table


def _shortened(table: ResultTable, most: int) -> ResultTable:
    if len(table.rows) <= most:
        return table
    return table._replace(rows=table.rows[:most], note=f"And {len(table.rows) - most:,} more.")


def _rate(draw: DrawSummary) -> float:
    return draw.passed / (draw.passed + draw.failed)


def _cells(draw: DrawSummary) -> tuple[str, ...]:
    passed = f"{draw.passed:,}/{draw.passed + draw.failed:,}"
    return passed, percent(_rate(draw)), _harm(draw.harmful_at_least)


def _others(draw: DrawSummary) -> str:
    """Personas may be of different tasks, so each is set beside its own tasks' other trials."""
    graded = draw.others_passed + draw.others_failed
    return f"{percent(draw.others_passed / graded)} on the same tasks" if graded else ""


def _harm(trials: int) -> str:
    return f"{trials:,}" if trials else ""
