"""Every page of a site: one by its address, or all of them written into a folder."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from everyrun.engine import Result
from everyrun.records import InputError
from everyrun.report.formatting import SCRIPTED, task_label, task_name
from everyrun.report.site import addresses, trends
from everyrun.report.site.grid import grid
from everyrun.report.site.leaderboard import RunList
from everyrun.report.site.privacy import local_folders
from everyrun.report.site.rendering import renderer_for
from everyrun.report.site.runs import CSV_HEADER, RunData, TaskKey
from everyrun.report.site.task_pages import TaskPages, data_script
from everyrun.report.views.comparison import ComparisonView
from everyrun.report.views.run import RunView
from everyrun.report.views.watch import DEMO
from everyrun.stats import HistoryEntry, compare
from everyrun.store import Store

STATIC = sorted(f"static/{path.name}" for path in Path(__file__).with_name("static").glob("*.*s"))
# Each file says that it is ours, so a site that was copied or half written can still be cleaned.
_SIGNATURES = (b"<!doctype html><!-- everyrun site -->", b"/* everyrun site", CSV_HEADER.encode())

Pages = Iterator[tuple[str, Callable[[], bytes]]]
"""Addresses, each with what renders it."""


class Site:
    """The pages of runs, earliest first, and of a history.

    A `stamp` makes each page ask its server for newer results, and `playing` has the ids of the
    runs that are being played.
    """

    def __init__(
        self,
        runs: Sequence[RunData],
        history: Sequence[HistoryEntry],
        *,
        folders: tuple[str, ...],
        transcripts: bool = True,
        stamp: str | None = None,
        playing: Collection[str] = (),
        home: str | None = None,
    ) -> None:
        self._runs = {data.run.id: data for data in runs}
        self._history, self._transcripts, self._stamp = history, transcripts, stamp
        self._renderer = renderer_for(folders)
        self._playing = playing
        self._home = runs[0] if len(runs) == 1 else self._runs.get(home or "")

    def pages(self) -> Pages:
        for data in self._runs.values():
            with data.opened() as store:
                # Last first, so that each failure's next example has already been diagnosed.
                for key in reversed(data.verdicts):
                    yield from self._task_pages(data, key, store)
            yield from self._run_pages(data)
        for a, b in self._list.pairs():
            yield addresses.compare_page(a, b), partial(self._comparison, a, b)
        yield from self._top_pages()

    def page(self, address: str) -> bytes | None:
        if not (match := addresses.PATTERN.fullmatch(address)):
            return None
        if match["a"]:
            known = match["a"] in self._runs and match["b"] in self._runs
            return self._comparison(match["a"], match["b"]) if known else None
        if not (data := self._runs.get(match["run"])):
            return _find(address, self._top_pages())
        for key in data.verdicts if match["task"] else ():
            if address.startswith(data.folder(*key)):
                with data.opened() as store:
                    return _find(address, self._task_pages(data, key, store))
        return _find(address, self._run_pages(data))

    @cached_property
    def _list(self) -> RunList:
        return RunList([data.summary for data in self._runs.values()])

    def _render(self, template: str, address: str, demo: str | None, /, **values: Any) -> bytes:
        return self._renderer.render(
            template,
            root="../" * address.count("/"),
            demo=demo,
            stamp=self._stamp,
            transcripts=self._transcripts,
            playing=self._playing,
            run_ids=self._runs.keys(),
            watching=bool(self._history),
            **values,
        )

    def _top_pages(self) -> Pages:
        for address in STATIC:
            yield address, (Path(__file__).parent / address).read_bytes
        yield addresses.RUNS, partial(self._leaderboard, addresses.RUNS)
        if self._transcripts and self._runs:
            yield addresses.TWO_TRIALS, self._side_by_side
        if self._history:
            yield from self._watch_pages()
        elif self._home:
            yield addresses.HOME, partial(self._run, self._home, addresses.HOME)
        else:
            yield addresses.HOME, partial(self._leaderboard, addresses.HOME)

    def _run_pages(self, data: RunData) -> Pages:
        address = addresses.run_page(data.run.id)
        yield address, partial(self._run, data, address)
        yield addresses.tasks_file(data.run.id), data.tasks_csv
        if self._transcripts:
            yield addresses.task_list(data.run.id), partial(self._task_list, data)

    def _run(self, data: RunData, address: str) -> bytes:
        causes = data.causes(self._transcripts)
        values = {
            "view": RunView(data.summary),
            "causes": causes,
            "grid": grid(data, causes),
            "tables": data.result_tables(self._transcripts),
            "source": self._runs.get(addresses.run_slug(data.source_id)),
            "moved": address == addresses.HOME and addresses.run_page(data.run.id),
        }
        with self._renderer.masking(data.credentials):
            return self._render("run", address, _scripted_note(data), data=data, **values)

    def _task_pages(self, data: RunData, key: TaskKey, store: Store | None) -> Pages:
        def render(template: str, address: str, /, **values: Any) -> bytes:
            return self._render(template, address, _scripted_note(data), **values)

        yield from TaskPages(
            data, key, store, self._runs, self._renderer, render, self._transcripts
        )

    def _task_list(self, data: RunData) -> bytes:
        """The tasks that have trials, for the menus of two trials side by side."""
        brief, listed = self._renderer.brief, []
        for suite, task in (key for key, verdicts in data.verdicts.items() if verdicts):
            name = task_label(task_name(data.summary, suite, task))
            listed.append([addresses.slug(task, suite), brief(name, 80)])
        return data_script(listed)

    def _side_by_side(self) -> bytes:
        runs = list(self._runs.values())
        listed = [data.run for data in runs]
        return self._render(
            "side_by_side", addresses.TWO_TRIALS, _scripted_note(*runs), runs=listed
        )

    def _leaderboard(self, address: str) -> bytes:
        runs = list(self._runs.values())
        return self._render("runs", address, _scripted_note(*runs), runs=self._list)

    def _comparison(self, first: str, second: str) -> bytes:
        a, b = self._runs[first], self._runs[second]
        address, comparison = addresses.compare_page(first, second), compare(a.summary, b.summary)
        values = {"view": ComparisonView(comparison), "runs": self._list}
        return self._render("compare", address, _scripted_note(a, b), a=a, b=b, **values)

    def _watch_pages(self) -> Pages:
        point, tracks = self._history[-1], trends.tracks(self._history)
        demo = DEMO if any(each.demo for each in self._history) else None
        for series in (series for track in tracks for series in track.series):
            values = {"series": series, "runs": self._runs}
            yield series.address, partial(self._render, "series", series.address, demo, **values)
        overview = {
            "point": point,
            "nights": len(self._history),
            "tracks": tracks,
            "matrix": trends.kappa_matrix(point.agreement),
        }
        yield addresses.HOME, partial(self._render, "watch", addresses.HOME, demo, **overview)


def _scripted_note(*runs: RunData) -> str | None:
    if all(data.run.scripted for data in runs):
        return SCRIPTED if runs else None
    mixed = (
        "The agents marked (scripted) are not models: their figures say nothing about any model."
    )
    return mixed if any(data.run.scripted for data in runs) else None


def _find(address: str, pages: Pages) -> bytes | None:
    return next((render() for its, render in pages if its == address), None)


def write_site(
    folder: str | os.PathLike[str],
    *,
    results: Sequence[Result] = (),
    history: Sequence[HistoryEntry] | None = None,
    transcripts: bool = True,
    home: str | None = None,
) -> Path:
    """Write the pages of these runs, earliest first, and of this history. Returns the first page.

    Pages of an earlier site in the folder are replaced or removed, and no other file is touched.
    Without `transcripts`, nothing that was said and no row's content is written. `home` is the id
    of the run to open with, where several would open with their ranking.
    """
    root = Path(folder)
    runs = [RunData(result) for result in results]
    folders = local_folders(results)
    site = Site(runs, history or (), folders=folders, transcripts=transcripts, home=home)
    try:
        for address in (addresses.HOME, addresses.RUNS, *STATIC):
            _refuse_foreign(root / address)
        stale, made = set(_earlier_pages(root)), set[str]()
        for address, render in site.pages():
            path = root / address
            if path not in stale:
                _refuse_foreign(path)
            if (parent := address.rpartition("/")[0]) not in made:
                path.parent.mkdir(parents=True, exist_ok=True)
                made.add(parent)
            path.write_bytes(render())
            stale.discard(path)
        _remove(stale, root)
    except OSError as error:
        problem = f"the site cannot be written: {error.strerror}. Choose another folder."
        raise InputError(problem, str(error.filename or root)) from None
    return root / addresses.HOME


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(100)
    return not start or start.startswith(_SIGNATURES)  # A full disk leaves an empty page.


def _refuse_foreign(path: Path) -> None:
    if os.path.lexists(path) and not _is_ours(path):
        problem = "everyrun did not write this, and will not replace it."
        raise InputError(f"{problem} Move it away, or choose another folder.", str(path))


def _earlier_pages(root: Path) -> Iterator[Path]:
    for name in addresses.FOLDERS:
        for parent, _, files in os.walk(root / name):
            for path in (Path(parent, file) for file in files):
                address = path.relative_to(root).as_posix()
                if addresses.PATTERN.fullmatch(address) and _is_ours(path):
                    yield path


def _remove(paths: set[Path], root: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
    parents = {root / parent for path in paths for parent in path.relative_to(root).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):  # It still holds something.
            parent.rmdir()
