"""What `accept` and `draft` print."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from everyrun.authoring.draft import DraftResult
from everyrun.authoring.outcomes import Candidates, TrialGroup
from everyrun.authoring.yaml_edits import inline
from everyrun.records import first_few
from everyrun.report.formatting import count, one_line, printable
from everyrun.report.terminal.layout import in_sections, indented, suggestion


def candidates_screen(found: Candidates, number: int | None) -> Group:
    """Each group's rows, or only those of trial `number`. Rows that not all share are marked."""
    groups = [group for group in found.groups if number is None or number in group.trials]
    task = found.fixture.task
    title = Text(one_line(task.id), "bold")
    title.append(f" · its trials disagree, in {len(groups)} groups" * bool(groups[1:]), "yellow")
    title.append(" · this replaces what it expects now" * (not task.draft), "yellow")
    reasons = defaultdict(list)
    for trial, why in found.refused.items():
        reasons[why].append(trial)
    refusals = (f"Not {_trials(own)}: {one_line(why, 400)}." for why, own in reasons.items())
    return in_sections(
        [
            title,
            *(indented(line) for group in groups for line in _group(group, groups)),
            *(indented(Text(line, "yellow")) for line in refusals),
        ]
    )


def _group(group: TrialGroup, everyone: list[TrialGroup]) -> Iterator[RenderableType]:
    yield Text(
        f"{_trials(group.trials).capitalize()} changed{':' if group.changes else ' nothing.'}"
    )
    for entry in group.changes:
        is_shared = all(entry in other.changes for other in everyone)
        line = f"{'-' if is_shared else '*'} {printable(inline(entry))}"
        yield indented(Text(line, "" if is_shared else "bold", overflow="fold"))
    reasons = defaultdict(list)
    for column, why in group.left_out.items():
        reasons[why].append(column)
    for why, columns in reasons.items():
        yield indented(Text(printable(f"Left out, as {why}: {', '.join(columns)}"), "dim"))


def _trials(numbers: Iterable[int]) -> str:
    listed = sorted(numbers)
    return f"trial{'s' * bool(listed[1:])} {first_few(listed, 10)}"


def drafts_screen(result: DraftResult, suite: str, path: Path) -> Group:
    names = [task.id for task in result.tasks]
    added = f"Added {count(len(names), 'draft')} to {path}: {first_few(names, 10, one_line)}"
    lacking = (
        f"{task.id}: the start state lacks {first_few(task.missing, 8, one_line)}. "
        "Add rows under `given`."
        for task in result.tasks
        if task.missing
    )
    unlisted = f"The suite does not read {path} yet. Add it to `tasks` in suite.yaml."
    selection = ["--task", names[0]] if not names[1:] else []
    return in_sections(
        [Text(printable(added), "bold")],
        (Text(one_line(line, 600), "yellow") for line in lacking),
        [
            *[Text(printable(unlisted), "yellow")] * (not result.is_listed),
            suggestion("Play it", "run", suite, *selection, "--agent", "AGENT", "-n", 5),
            suggestion("Accept a right trial", "accept", "latest"),
        ],
    )
