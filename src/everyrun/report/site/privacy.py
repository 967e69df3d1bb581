"""Keeps keys, and the paths of the machine that made a site, out of it."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from everyrun.diagnosis import Masker
from everyrun.engine import Result
from everyrun.records import Run
from everyrun.report.words import printable

_FOLDERS = re.compile(
    r"""(?<=File\ ")[^"\n]*[/\\] | (?<![\w:/.…])/(?:[^\s/"':]+/)+ | (?<=://)/(?:[^\s/"']+/)+
    | \b[A-Za-z]:\\(?:[^\\\n"':]+\\)+""",
    re.VERBOSE,
)
_masker = cache(Masker)


def without_folders(text: str) -> str:
    """For errors and settings, where whatever looks like a path is one. File names stay."""
    return _FOLDERS.sub("…/", text)


def local_folders(results: Iterable[Result]) -> tuple[str, ...]:
    """Longest first. One at the top, such as /app, could as well be part of a conversation."""
    found = {Path.cwd(), Path(sys.prefix), Path(__file__).parents[2]}
    for result in results:
        found |= {result.store.resolve(), Path(result.run.directory or "")}
        found |= {Path(suite) for suite in result.run.options.suites}
    folders = {path for path in found if path.is_absolute() and len(path.parts) > 2}
    folders |= {Path.home()} if len(Path.home().parts) > 1 else set()
    return tuple(sorted(map(str, folders), key=lambda folder: (-len(folder), folder)))


def publishable(text: str, folders: tuple[str, ...]) -> str:
    """A site travels further than a terminal, so other people's keys go too, by their shape."""
    text = _masker().apply(printable(text))
    for folder in folders:
        if folder in text:
            text = re.sub(rf"(?<![\w.]){re.escape(folder)}(?![\w-])", "…", text)
    return text


def published(run: Run, name: str) -> Run:
    """The run as its pages may describe it, with `name` for its id."""
    agent = run.options.agent and without_folders(run.options.agent)
    return replace(
        run,
        id=name,
        options=replace(run.options, agent=agent),
        stopped=run.stopped and without_folders(run.stopped),
        warnings=[without_folders(warning) for warning in run.warnings],
    )
