"""Every page of a site: all of them in turn, or one by its address."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from everyrun.diagnosis import Diagnosis, credentials_of
from everyrun.records import Trial
from everyrun.report.site import addresses, tasks, trends
from everyrun.report.site.boards import Board, boards
from everyrun.report.site.rendering import renderer_for
from everyrun.report.site.runs import RunView, TaskKey
from everyrun.report.site.transcript import step_views
from everyrun.report.watch import DEMO, false_alarms
from everyrun.report.words import SCRIPTED
from everyrun.stats import HistoryEntry, compare
from everyrun.store import Store

STATIC = ("static/site.css", "static/site.js")

Pages = Iterator[tuple[str, Callable[[], bytes]]]
"""Addresses, each with what renders it."""


class Site:
    """`views` are earliest first. A `stamp` makes each page ask its server for newer results."""

    def __init__(
        self,
        views: Sequence[RunView],
        history: Sequence[HistoryEntry],
        *,
        folders: tuple[str, ...],
        transcripts: bool = True,
        stamp: str | None = None,
    ) -> None:
        self._runs = {view.run.id: view for view in views}
        self._history, self._transcripts, self._stamp = history, transcripts, stamp
        self._renderer = renderer_for(folders)

    def pages(self) -> Pages:
        for view in self._runs.values():
            with view.opened() as store:
                for key in view.verdicts:
                    yield from self._task_pages(view, key, store)
            yield from self._run_pages(view)
        pairs = (p for board in self._boards for e in board.entries for p in e.against.values())
        for a, b in dict.fromkeys(pairs):
            yield addresses.compare_page(a, b), partial(self._comparison, a, b)
        yield from self._top_pages()

    def page(self, address: str) -> bytes | None:
        if not (match := addresses.PATTERN.fullmatch(address)):
            return None
        if match["a"]:
            known = match["a"] in self._runs and match["b"] in self._runs
            return self._comparison(match["a"], match["b"]) if known else None
        if not (view := self._runs.get(match["run"])):
            return _find(address, self._top_pages())
        for key in view.verdicts if match["task"] else ():
            if address.startswith(view.folder(*key)):
                with view.opened() as store:
                    return _find(address, self._task_pages(view, key, store))
        return _find(address, self._run_pages(view))

    @cached_property
    def _boards(self) -> list[Board]:
        return boards(list(self._runs.values()))

    def _render(self, template: str, address: str, demo: str | None, /, **values: Any) -> bytes:
        return self._renderer.render(
            template,
            root="../" * address.count("/"),
            demo=demo,
            stamp=self._stamp,
            transcripts=self._transcripts,
            run_ids=self._runs.keys(),
            watching=bool(self._history),
            **values,
        )

    def _top_pages(self) -> Pages:
        for address in STATIC:
            yield address, (Path(__file__).parent / address).read_bytes
        yield addresses.RUNS, partial(self._leaderboard, addresses.RUNS)
        if self._history:
            yield from self._watch_pages()
        elif len(self._runs) == 1:
            (view,) = self._runs.values()
            yield addresses.HOME, partial(self._run, view, addresses.HOME)
        else:
            yield addresses.HOME, partial(self._leaderboard, addresses.HOME)

    def _run_pages(self, view: RunView) -> Pages:
        address = addresses.run_page(view.run.id)
        yield address, partial(self._run, view, address)
        yield addresses.tasks_file(view.run.id), lambda: view.tasks_csv().encode()

    def _run(self, view: RunView, address: str) -> bytes:
        causes = view.causes(self._transcripts)
        values = {"view": view, "causes": causes, "grid": view.grid(causes)}
        with self._renderer.masking(view.credentials):
            return self._render("run", address, _demo(view), **values)

    def _task_pages(self, view: RunView, key: TaskKey, store: Store | None) -> Pages:
        trials, diagnoses = view.read(key, store, self._transcripts, digests=self._transcripts)
        diagnosed = {each.key: each for each in diagnoses}
        address = f"{view.folder(*key)}index.html"
        states = tasks.end_states(trials)
        shared = {"view": view, "key": key, "cells": view.cells(key)}
        pair = tasks.commonest_pair(states, trials) if self._transcripts else None
        values = {"states": states, "pair": pair, "trials": trials, "diagnosed": diagnosed}
        # A page can set one trial beside another, so each is masked for all of them.
        masked = partial(self._masked, set[str]().union(*map(credentials_of, trials)))
        task = partial(self._render, "task", address, _demo(view), **shared, **values)
        yield address, partial(masked, task)
        for trial in trials if self._transcripts else ():
            page = partial(self._trial, trial, trials, diagnosed.get(trial.key), shared)
            yield view.address(trial.key), partial(masked, page)

    def _masked(self, credentials: set[str], render: Callable[[], bytes]) -> bytes:
        with self._renderer.masking(credentials):
            return render()

    def _trial(
        self, trial: Trial, trials: list[Trial], diagnosis: Diagnosis | None, shared: dict[str, Any]
    ) -> bytes:
        return self._render(
            "trial",
            shared["view"].address(trial.key),
            _demo(shared["view"]),
            trial=trial,
            diagnosis=diagnosis,
            steps=step_views(trial, diagnosis, self._renderer.clean),
            pair=tasks.beside_a_pass(trial, trials) if trial.outcome == "failed" else None,
            **shared,
        )

    def _leaderboard(self, address: str) -> bytes:
        views = list(self._runs.values())
        return self._render("runs", address, _demo(*views), boards=self._boards)

    def _comparison(self, first: str, second: str) -> bytes:
        a, b = self._runs[first], self._runs[second]
        address, comparison = addresses.compare_page(first, second), compare(a.summary, b.summary)
        return self._render("compare", address, _demo(a, b), a=a, b=b, comparison=comparison)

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
            "false_alarms": false_alarms(point),
        }
        yield addresses.HOME, partial(self._render, "watch", addresses.HOME, demo, **overview)


def _demo(*views: RunView) -> str | None:
    if all(view.run.scripted for view in views):
        return SCRIPTED if views else None
    mixed = (
        "The agents marked (scripted) are not models: their figures say nothing about any model."
    )
    return mixed if any(view.run.scripted for view in views) else None


def _find(address: str, pages: Pages) -> bytes | None:
    return next((render() for its, render in pages if its == address), None)
