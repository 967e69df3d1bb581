"""The rows of a run's grid: one for each task, with a family's members folded into one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from everyrun.diagnosis import Cause
from everyrun.records import BASE
from everyrun.report.site import addresses
from everyrun.report.site.runs import GridCell, RunData, TaskKey
from everyrun.stats import TaskSummary


@dataclass(frozen=True, slots=True)
class GridRow:
    task: TaskSummary
    position: int
    """In the suite."""
    folder: str
    request: str
    cells: tuple[GridCell, ...]
    tags: list[str]
    """The filters that it meets."""


@dataclass(frozen=True, slots=True)
class FamilyRow:
    suite: str
    name: str
    members: list[GridRow]


def grid(data: RunData, causes: Sequence[Cause]) -> list[GridRow | FamilyRow]:
    """The least reliable first, then those with errors. A family stands at its worst member."""
    failing = data.summary.least_reliable(len(data.tasks))
    rank = {(task.suite, task.task): index for index, task in enumerate(failing)}
    rows = dict(_rows(data, causes))
    names = {(each.suite, each.task): each.family for each in data.run.plan}
    families: dict[tuple[str, str], FamilyRow] = {}
    found: list[GridRow | FamilyRow] = []
    for key in sorted(rows, key=lambda key: (rank.get(key, len(rank)), -rows[key].task.errored)):
        if not (name := names.get(key)):
            found.append(rows[key])
            continue
        if not (family := families.get((key[0], name))):
            found.append(family := families.setdefault((key[0], name), FamilyRow(key[0], name, [])))
        family.members.append(rows[key])
    return found


def _rows(data: RunData, causes: Sequence[Cause]) -> Iterator[tuple[TaskKey, GridRow]]:
    filters = {key: addresses.cause_filter(each.title) for each in causes for key in each.trials}
    for position, (key, task) in enumerate(data.tasks.items()):
        met = {
            each.number: (each.failure_kind, each.harmful and "harmful", filters.get(each.key))
            for each in data.verdicts[key]
            if each.variant == BASE
        }
        cells = tuple(
            cell._replace(tags=tuple(tag for tag in met.get(cell.number, ()) if tag))
            for cell in data.cells(key)[BASE]
        )
        tags = sorted({tag for cell in cells for tag in cell.tags} | set(_standing(task)))
        request = data.requests.get(key, "")
        yield key, GridRow(task, position, data.folder(*key), request, cells, tags)


def _standing(task: TaskSummary) -> Iterator[str]:
    if task.graded:
        yield "never" if not task.passed else "sometimes" if task.failed else "always"
    if task.failed:
        yield "failing"
    if task.errored or task.missing:
        yield "unfinished"
