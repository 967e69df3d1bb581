"""The result of `everyrun check`, and its progress, on a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

from rich.console import Console, Group, RenderableType
from rich.text import Text

from everyrun.checking import SuiteCheck, TaskCheck
from everyrun.records import first_few
from everyrun.report.formatting import count, one_line
from everyrun.report.terminal.layout import indented, labelled, live

_FINDINGS_PER_TASK = 5
_NAMES_SHOWN = 8


def check_screen(report: SuiteCheck) -> RenderableType:
    title = f"{one_line(', '.join(report.suites))}: {count(len(report.tasks), 'task')}"
    faulty = [task for task in report.tasks if task.findings]
    total = sum(len(task.findings) for task in faulty)
    verdict = Text(f"{count(total, 'finding')} in {count(len(faulty), 'task')}.", "bold red")
    return Group(
        *(part for tasks in _alike(faulty) for part in _findings(*tasks)),
        Text(title, "bold"),
        _totals(report),
        Text(),
        verdict if faulty else Text("No findings.", "bold green"),
    )


def _alike(faulty: Sequence[TaskCheck]) -> Iterable[list[TaskCheck]]:
    """The members of a family together, where the same fixes would mend them."""
    groups: dict[object, list[TaskCheck]] = defaultdict(list)
    for task in faulty:
        groups[task.group, frozenset((f.kind, f.fix) for f in task.findings)].append(task)
    return groups.values()


def _findings(task: TaskCheck, *others: TaskCheck) -> Iterator[RenderableType]:
    place = f"{one_line(task.where, 1000)}: " if task.where else ""
    yield Text.assemble(place, (one_line(task.name), "bold"), no_wrap=True, overflow="ignore")
    for finding in task.findings[:_FINDINGS_PER_TASK]:
        yield indented(Text(one_line(finding.problem, 600), "red"))
        yield indented(Text(f"Fix: {one_line(finding.fix, 600)}"), 4)
    if more := task.findings[_FINDINGS_PER_TASK:]:
        yield Text(f"  and {len(more)} more, which --json lists", "dim")
    if others:
        yield indented(Text(f"Likewise: {_names(each.name for each in others)}"))
    yield Text()


def _names(names: Iterable[str]) -> str:
    return first_few(list(dict.fromkeys(names)), _NAMES_SHOWN, one_line)


def _totals(report: SuiteCheck) -> RenderableType:
    facts = report.to_json()
    solved = sum(task.has_solution for task in report.tasks)
    by_rows, unsolved = len(facts["verified_by_expected_rows"]), facts["tasks"] - solved
    sampled = [
        "{checked:,} of {members:,} in {}".format(family, **sizes)
        for family, sizes in report.sampled.items()
    ]
    mutants = "{caught:,} of {tried:,}".format(**facts["mutants"])
    rows = {
        "Solution passes twice": f"{facts['reference_passed']:,} of {solved:,}" * bool(solved),
        "Expected rows pass": f"{by_rows:,} of {unsolved:,} with no solution" * bool(unsolved),
        "Passed by doing nothing": _names(facts["noop_passed"]) or "none",
        "Passed by reciting values": _names(facts["recital_passed"]) or "none",
        "Mutants caught": mutants if report.with_mutants else "not tried",
        "Unverified: no solution": _names(facts["unverified"]),
        "Not checked: no solution": _names(
            f"{name} in {task.group}" for task in report.tasks for name in task.unchecked
        ),
        "Drafts, not checked": _names(report.drafts),
        "Members sampled": f"{_names(sampled)}. --sample N checks more" * bool(sampled),
        "Judge questions not checked": _names(facts["judge_not_checked"]),
    }
    return labelled(*rows.items())


def showing_check(report: SuiteCheck, console: Console) -> AbstractContextManager[None]:
    def progress() -> Text:
        done = sum(task.done for task in report.tasks)
        trials = count(sum(task.trials for task in report.tasks), "trial")
        findings = count(sum(len(task.findings) for task in report.tasks), "finding")
        return Text(f"Checked {done:,}/{len(report.tasks):,} tasks · {trials} · {findings}")

    return live(console, progress)
