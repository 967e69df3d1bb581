"""Progress while a run is going."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from everyrun.engine import Progress
from everyrun.report import words

_LOG_EVERY_SECONDS = 15


def progress_line(progress: Progress) -> str:
    graded, left = progress.passed + progress.failed, progress.seconds_left
    parts = [f"{progress.done:,}/{progress.planned:,} done"]
    parts += [f"{progress.passed / graded:.0%} passing"] if graded else []
    parts.append(words.count(progress.errored, "error"))
    if progress.usage.calls:
        cost = progress.usage.cost
        parts.append(f"{words.tokens(progress.usage.tokens)} tokens")
        parts.append("cost unknown" if cost is None else words.dollars(cost))
    parts += [] if left is None else [f"{words.duration(round(left))} left"]
    return " · ".join(parts)


@contextmanager
def showing(progress: Progress, console: Console) -> Iterator[None]:
    """A bar on a terminal. In a log, a line now and then."""
    if console.is_interactive:
        with Live(console=console, get_renderable=lambda: _bar(progress), transient=True):
            yield
        return
    over = threading.Event()

    def log() -> None:
        while not over.wait(_LOG_EVERY_SECONDS):
            if progress.run:
                console.print(Text(f"run {progress.run.id}: {progress_line(progress)}"))

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _bar(progress: Progress) -> RenderableType:
    if progress.run is None:
        return Text("Checking the suite…", "dim")
    title = Text(f"{words.suite_names(progress.run)} · {words.subject(progress.run)}", "bold")
    bar = ProgressBar(progress.planned, progress.done, width=60)
    return Group(title, bar, Text(), Text(progress_line(progress)))
