"""Keeps keys, and the paths of the machine that made a site, out of it."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from everyrun.credentials.masking import masked, whole_word
from everyrun.diagnosis import Diagnosis, Masker
from everyrun.engine import Result
from everyrun.records import Run, Trial, calls_in
from everyrun.report.formatting import printable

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


def publishable(text: str, folders: tuple[str, ...], credentials: Sequence[str] = ()) -> str:
    """A site travels further than a terminal, so other people's keys go too, by their shape.

    `credentials` have that shape somewhere on the page, and are masked on all of it.
    """
    masker = _masker().including(credentials) if credentials else _masker()
    text = masker.apply(printable(text))
    for folder in folders:
        if folder in text:
            text = re.sub(rf"(?<![\w.]){re.escape(folder)}(?![\w-])", "…", text)
    return text


def without_invented_names(diagnosis: Diagnosis, trials: Sequence[Trial], run: Run) -> Diagnosis:
    """With causes that name only tools which everyrun itself served in one of these trials.

    Any other name may be a model's invention, and so may hold anything.
    """
    steps = [step for trial in trials for step in trial.steps]
    names = {call.name for call in calls_in(steps)} | {s.name for s in steps}
    if run.origin != "import" and (not run.options.agent or run.scripted):
        names -= {s.name for s in steps if s.role == "tool" and not s.failed and not s.service}

    def cause(text: str) -> str:
        held = (whole_word(name) for name in names if name and name in text)
        return masked(text, (m.span() for name in held for m in name.finditer(text)), "a tool")

    suspects = [replace(each, cause=cause(each.cause)) for each in diagnosis.suspects]
    return replace(diagnosis, suspects=suspects)


def published(run: Run, name: str) -> Run:
    """The run as its pages may describe it, with `name` for its id."""
    agent, label = (text and without_folders(text) for text in (run.options.agent, run.label))
    return replace(
        run,
        id=name,
        options=replace(run.options, agent=agent, label=label),
        stopped=run.stopped and without_folders(run.stopped),
        warnings=[without_folders(warning) for warning in run.warnings],
    )
