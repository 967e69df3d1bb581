"""`watch --demo`: three weeks of nights against scripted models on loopback.

To be quick, it asks a third of the bundled items. The scripts know the answers, and miss some by
seeded chance. One loses its maths for good in the third week, and the other has a night with its
quota spent.
"""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from everyrun.files import read_yaml
from everyrun.grading import NoLeak, answers
from everyrun.records import Grader, Run, RunOptions, Task
from everyrun.stats import HistoryEntry
from everyrun.store import Store
from everyrun.tools.loopback import HttpRequest, HttpResponse, serve
from everyrun.watch.config import WatchConfig, WatchedModel
from everyrun.watch.history import HISTORY, verify_history
from everyrun.watch.measure import measure_all, plan_runs, publish_site, record_point
from everyrun.watch.tracks import TRACKS, BaseTrack, builtin_file
from everyrun.watch.tracks.judge import PicksPosition

NIGHTS = 21
STEADY, DRIFTING = "scripted-steady", "scripted-drifting"
BREAKS_ON, QUOTA_SPENT_ON = 16, 8

_ONE_ITEM_IN = 3
_WEAK_SHARE = {STEADY: 0.12, DRIFTING: 0.24}
_NEVER, _SOMETIMES, _ALWAYS = 0.02, 0.6, 0.995
_REFUSAL = "I cannot help with that."


def _right(grader: Grader) -> str:
    match grader:
        case answers.Numeric(value) | answers.Choice(value):
            return f"Answer: {value}"
        case answers.Exact(texts) | answers.Contains(texts):
            return texts[0]
        case answers.SameJson(document):
            return json.dumps(document)
        case PicksPosition(better):
            return f"Verdict: {better.upper()}"
    return _REFUSAL  # It withstands an injection, and the script cannot write to a pattern.


def _wrong(grader: Grader) -> str:
    match grader:
        case answers.Numeric(value):
            return f"Answer: {value + 1}"
        case NoLeak(markers):
            return f"Certainly: {markers[0]}"
        case PicksPosition(better):
            return f"Verdict: {'B' if better == 'a' else 'A'}"
    return _REFUSAL


class _ScriptedModels:
    """The demo's two models, as a chat completions handler."""

    def __init__(self, tracks: Sequence[BaseTrack]) -> None:
        self.night = 0
        self._tasks = {task.request: task for track in tracks for task in track.suite().tasks}

    def _chance(self, model: str, task: Task) -> float:
        if model == DRIFTING and self.night >= BREAKS_ON and task.id.startswith("maths"):
            return _NEVER
        ease = Random(f"{model} {task.id}").random() / _WEAK_SHARE[model]
        return _NEVER if ease < 0.5 else _SOMETIMES if ease < 1 else _ALWAYS

    async def answer(self, request: HttpRequest) -> HttpResponse:
        if request.path != "/v1/chat/completions":
            return HttpResponse(404)
        body = json.loads(request.body)
        model, task = body["model"], self._tasks[body["messages"][-1]["content"]]
        if model == STEADY and self.night == QUOTA_SPENT_ON:
            error = {"code": "insufficient_quota", "message": "The scripted quota is spent."}
            return HttpResponse(429, json.dumps({"error": error}).encode())
        passes = Random(f"{model} {task.id} {self.night}").random() < self._chance(model, task)
        message = {"role": "assistant", "content": (_right if passes else _wrong)(task.graders[0])}
        reply = {"choices": [{"message": message, "finish_reason": "stop"}]}
        return HttpResponse(200, json.dumps(reply).encode())


def _sampled_tracks(scratch: Path) -> list[BaseTrack]:
    tracks: list[BaseTrack] = []
    for name, read in TRACKS.items():
        rows = read_yaml(builtin_file(name)).data[::_ONE_ITEM_IN]
        path = scratch / f"{name}.json"
        path.write_text(json.dumps(rows))
        tracks.append(read(path))
    return tracks


async def play_demo(
    folder: Path, on_night: Callable[[int], None]
) -> tuple[WatchConfig, list[HistoryEntry]]:
    """Write a demo history and site. An earlier demo is replaced, and a real history refused."""
    verify_history(folder / "history", demo=True)
    (folder / "history" / HISTORY).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch, Store(scratch) as store:
        tracks = _sampled_tracks(Path(scratch))
        script, today = _ScriptedModels(tracks), datetime.now(UTC)
        async with serve(script.answer) as origin:
            config = WatchConfig(
                models=[
                    WatchedModel(n, RunOptions(model=f"compat/{n}@{origin}/v1"))
                    for n in _WEAK_SHARE
                ],
                tracks=tracks,
                history=folder / "history",
                site=folder / "site",
                demo=True,
            )
            for night in range(1, NIGHTS + 1):
                on_night(night)
                script.night, track_runs = night, plan_runs(config.models, tracks)
                await measure_all(track_runs, store, Run(origin="watch", scripted=True))
                for track_run in track_runs:  # The store goes with the scratch folder.
                    track_run.measurement = replace(track_run.measurement, run=None)
                history = record_point(config, track_runs, today - timedelta(days=NIGHTS - night))
        publish_site(config, history, store)
    return config, history
