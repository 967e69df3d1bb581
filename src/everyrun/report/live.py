"""Progress while a run is going."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from everyrun.engine import Progress
from everyrun.report import words

_LOG_EVERY_SECONDS = 15
_PREPARING = "Getting ready…"


def progress_line(progress: Progress) -> str:
    graded, left = progress.passed + progress.failed, progress.seconds_left
    parts = [f"{progress.done:,}/{progress.planned:,} done"]
    parts += [f"{words.percent(progress.passed / graded)} passing"] if graded else []
    parts.append(words.count(progress.errored, "error"))
    if progress.usage.calls:
        cost = words.cost(progress.usage)
        parts.append(f"{words.tokens(progress.usage)} tokens")
        parts.append("cost unknown" if cost == "unknown" else cost)
    parts += [] if left is None else [f"{words.duration(round(left))} left"]
    return " · ".join(parts)


def showing(progress: Progress, console: Console) -> AbstractContextManager[None]:
    def line() -> Text:
        run = progress.run
        return Text(f"run {run.id}: {progress_line(progress)}" if run else _PREPARING)

    return live(console, line, lambda: _bar(progress))


@contextmanager
def live(
    console: Console, line: Callable[[], Text], display: Callable[[], RenderableType] | None = None
) -> Iterator[None]:
    """On a terminal, the display or else the line, kept up to date. In a log, a line at times."""
    if console.is_interactive:
        with Live(console=console, get_renderable=display or line, transient=True):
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


def _bar(progress: Progress) -> RenderableType:
    if progress.run is None:
        return Text(_PREPARING, "dim")
    title = Text(f"{words.suite_names(progress.run)} · {words.subject(progress.run)}", "bold")
    bar = ProgressBar(progress.planned, progress.done, width=60)
    return Group(title, bar, Text(), Text(progress_line(progress)))
