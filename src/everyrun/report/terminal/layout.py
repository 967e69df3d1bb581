"""What the screens share: tables, sections, and live progress."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, redirect_stdout
from functools import partial

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from everyrun.engine import Progress
from everyrun.processes import displays
from everyrun.report import formatting

OUTCOME_STYLES = {"passed": "green", "failed": "red", "errored": "yellow", "incomplete": "yellow"}


def grid(*justify: str, heads: Iterable[str] = ()) -> Table:
    """Columns with no rules. Cells must be `Text`, so that nothing in them is read as markup."""
    table = Table.grid(padding=(0, 2))
    for side in justify:
        table.add_column(
            justify="right" if side == "right" else "left", no_wrap=side != "wrap", overflow="fold"
        )
    if heads:
        table.add_row(*(Text(head, "dim") for head in heads))
    return table


def labelled(*facts: tuple[str, str]) -> Padding:
    """A line for each label whose fact is not empty."""
    table = grid("left", "wrap")
    for label, fact in facts:
        if fact:
            table.add_row(Text(label, "dim"), Text(fact))
    return indented(table)


def suggestion(purpose: str, *arguments: object) -> Text:
    """A command to run next, on one line so that it can be copied."""
    command = formatting.command(*arguments), "cyan"
    return Text.assemble(f"{purpose}: ", command, overflow="ignore", no_wrap=True)


def indented(renderable: RenderableType, by: int = 2) -> Padding:
    return Padding(renderable, (0, 0, 0, by), expand=False)


def in_sections(*sections: Iterable[RenderableType]) -> Group:
    """Each that has any lines, after an empty one."""
    blocks = [Group(*lines) for section in sections if (lines := list(section))]
    return Group(*(part for block in blocks for part in (Text(), block)))


_LOG_EVERY_SECONDS = 15
_PREPARING = "Getting ready…"


def progress_line(progress: Progress) -> str:
    graded, left = progress.passed + progress.failed, progress.seconds_left
    parts = [f"{progress.done:,}/{progress.planned:,} done"]
    parts += [f"{formatting.percent(progress.passed / graded)} passing"] if graded else []
    parts.append(formatting.count(progress.errored, "error"))
    if progress.usage.calls:
        cost = formatting.cost(progress.usage)
        parts.append(f"{formatting.tokens(progress.usage)} tokens")
        parts.append("cost unknown" if cost == "unknown" else cost)
    parts += [] if left is None else [f"{formatting.duration(round(left))} left"]
    return " · ".join(parts)


def showing_run(progress: Progress, console: Console) -> AbstractContextManager[None]:
    def line() -> Text:
        parts = progress, *progress.others
        lines = [f"run {each.run.id}: {progress_line(each)}" for each in parts if each.run]
        return Text("\n".join(lines) or _PREPARING)

    def display() -> RenderableType:
        if (run := progress.run) is None:
            return Text(_PREPARING, "dim")
        if progress.others:
            return _matrix_bars([progress, *progress.others])
        title = Text(f"{formatting.suite_names(run)} · {formatting.subject(run)}", "bold")
        bar = ProgressBar(progress.planned, progress.done, width=60)
        return Group(title, bar, Text(), Text(progress_line(progress)))

    return live(console, line, display)


def _matrix_bars(runs: Iterable[Progress]) -> Table:
    table = grid("wrap", "left", "wrap")
    for each in runs:
        label = Text(formatting.one_line((each.run and each.run.label) or ""), "bold")
        bar = ProgressBar(each.planned, each.done, width=20)
        table.add_row(label, bar, Text(progress_line(each)))
    return table


@contextmanager
def live(
    console: Console, line: Callable[[], Text], display: Callable[[], RenderableType] | None = None
) -> Iterator[None]:
    """On a terminal, the display or else the line, kept up to date. In a log, a line at times."""
    if console.is_interactive:
        with _animated(console, display or line):
            yield
        return
    over = threading.Event()

    def log() -> None:
        while not over.wait(_LOG_EVERY_SECONDS):
            console.print(line())

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        over.set()


@contextmanager
def _animated(console: Console, display: Callable[[], RenderableType]) -> Iterator[None]:
    """Keep the display up to date, except while a trial is at a debugger's prompt."""
    new = partial(Live, console=console, get_renderable=display, transient=True)
    shown = new()

    @contextmanager
    def hidden() -> Iterator[None]:
        nonlocal shown
        # Stopping puts back the streams that it found, and the run has since set its own.
        with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr):
            shown.stop()
        yield
        shown = new(redirect_stdout=False, redirect_stderr=False)
        if hidden in displays:
            shown.start()

    shown.start()
    displays.append(hidden)
    try:
        yield
    finally:
        displays.remove(hidden)
        shown.stop()
