"""One task's page, its trials' pages, and the scripts of data that those load on demand.

Data comes as scripts because a page that was opened from a file may not fetch anything else.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from markupsafe import Markup

from everyrun.records import BASE, Trial, TrialKey
from everyrun.records.json_paths import map_leaves
from everyrun.report.site import addresses
from everyrun.report.site.privacy import without_folders
from everyrun.report.site.rendering import Renderer
from everyrun.report.site.runs import RunData, TaskKey
from everyrun.report.views.commands import TrialCommand, trial_commands
from everyrun.report.views.model_calls import CallView, model_calls, stored_tools
from everyrun.report.views.pairs import FailureBesidePass, PassingTrials
from everyrun.report.views.task import TaskView
from everyrun.report.views.trial import StepView, marked_step, step_views
from everyrun.store import Store, encode

_CONVERSATION = ("messages", "input")


class TaskPages:
    """`render` takes a template, its address and its values. `runs` are all those of the site."""

    def __init__(
        self,
        data: RunData,
        key: TaskKey,
        store: Store | None,
        runs: Mapping[str, RunData],
        renderer: Renderer,
        render: Callable[..., bytes],
        transcripts: bool,
    ) -> None:
        self._data, self._key, self._runs, self._transcripts = data, key, runs, transcripts
        self._trials, diagnoses = data.read(key, store, transcripts, digests=transcripts)
        self._diagnosed = {each.key: each for each in diagnoses}
        self._passing = PassingTrials(self._trials)
        self._renderer = renderer
        self._render = partial(render, data=data, key=key, cells=data.cells(key))
        self._is_stored = store is not None
        self._tools = stored_tools(store)
        self._rendered: dict[TrialKey, tuple[list[StepView], list[Markup]]] = {}

    def __iter__(self) -> Iterator[tuple[str, Callable[[], bytes]]]:
        files: dict[str, Callable[[], bytes]] = {"index.html": self._task}
        if self._transcripts:
            files["search.js"] = self._search_script
            files["steps.js"] = self._steps_script
            if any(call.request for calls in self._calls.values() for call in calls):
                files["requests.js"] = self._requests_script
            files |= {_file(trial): partial(self._trial, trial) for trial in self._trials}
        for name, render in files.items():
            yield self._data.folder(*self._key) + name, partial(self._masked, render)

    def _masked(self, render: Callable[[], bytes]) -> bytes:
        # A page can set one trial beside another, so each is masked for all of them.
        with self._renderer.masking(self._data.task_credentials.get(self._key, ())):
            return render()

    @cached_property
    def _calls(self) -> dict[TrialKey, list[CallView]]:
        return {t.key: model_calls(self._data.run, t, self._tools) for t in self._trials}

    def _pair(self, trial: Trial) -> FailureBesidePass | None:
        return self._passing.beside(trial, self._diagnosed.get(trial.key))

    def _task(self) -> bytes:
        task = TaskView(self._trials)
        pair = self._pair(task.failure) if task.failure and self._transcripts else None
        address = f"{self._data.folder(*self._key)}index.html"
        return self._render("task", address, task=task, pair=pair, diagnosed=self._diagnosed)

    def _trial(self, trial: Trial) -> bytes:
        diagnosis, (steps, rendered) = self._diagnosed.get(trial.key), self._steps(trial)
        marked = marked_step(diagnosis)
        return self._render(
            "trial",
            self._data.address(trial.key),
            trial=trial,
            diagnosis=diagnosis,
            proof=diagnosis and diagnosis.proof,
            marked=marked,
            steps=steps,
            conversation=Markup().join(rendered),
            calls=self._calls[trial.key],
            pair=self._pair(trial),
            original=self._original(trial),
            commands=self._commands(trial, marked),
        )

    def _steps(self, trial: Trial) -> tuple[list[StepView], list[Markup]]:
        if trial.key not in self._rendered:
            diagnosis, calls = self._diagnosed.get(trial.key), self._calls[trial.key]
            views = step_views(trial, diagnosis, self._renderer.clean, calls, self._data.run.parent)
            self._rendered[trial.key] = views, list(map(self._renderer.step, views))
        return self._rendered[trial.key]

    def _original(self, trial: Trial) -> str | None:
        """The page of the trial that this one replays or forks, if the site has it."""
        parent, source = self._data.run.parent, addresses.run_slug(self._data.source_id)
        if source not in self._runs or not (parent or trial.recorded_outcome):
            return None
        key = parent.key if parent else trial.key
        played = self._runs[source].verdicts.get((key.suite, key.task), ())
        return self._runs[source].address(key) if any(each.key == key for each in played) else None

    def _commands(self, trial: Trial, marked: int | None) -> list[TrialCommand]:
        run, clean = self._data.run, self._renderer.clean
        found = trial_commands(run, trial, run.id if self._is_stored else "FILE", marked, clean)
        return [each._replace(line=Markup.escape(each.line)) for each in found]

    def _name(self, trial: Trial) -> str:
        under = "" if trial.variant == BASE else f" under {self._renderer.clean(trial.variant)}"
        return f"Trial {trial.number}{under}"

    def _search_script(self) -> bytes:
        """For the search on a run's page: each distinct text once, and the places that have it."""
        places: defaultdict[str, list[tuple[int, int | str]]] = defaultdict(list)
        for index, trial in enumerate(self._trials):
            for place, text in _searchable_texts(trial):
                if text:
                    places[text].append((index, place))
        listed = [
            {"file": _file(trial), "name": self._name(trial), "outcome": trial.outcome}
            for trial in self._trials
        ]
        texts = [(self._renderer.clean(text), own) for text, own in places.items()]
        return data_script({"trials": listed, "texts": texts})

    def _steps_script(self) -> bytes:
        """For any two trials side by side: each distinct step's markup once, and who has it."""
        numbers: dict[str, int] = {}
        listed = []
        for trial in self._trials:
            steps = (
                self._renderer.step(replace(view, ledger=[])) if view.ledger else markup
                for view, markup in zip(*self._steps(trial), strict=True)
            )
            listed.append(
                {
                    "id": _file(trial).removesuffix(".html"),
                    "name": self._name(trial),
                    "outcome": trial.outcome,
                    "problem": self._renderer.brief(trial.problem or "", 300),
                    "steps": [numbers.setdefault(each, len(numbers)) for each in steps],
                }
            )
        return data_script({"trials": listed, "steps": list(numbers)})

    def _requests_script(self) -> bytes:
        """Each request as the numbers of its texts: a message or another field is there once."""
        texts: list[str] = []
        numbers: dict[str, int] = {}
        clean = self._renderer.clean

        def number(value: Any) -> int:
            if (key := encode(value)) not in numbers:
                numbers[key] = len(texts)
                # Cleaned before it is escaped, and again for a key that its field's name shows.
                text = json.dumps(_cleaned(json.loads(key), clean), ensure_ascii=False, indent=2)
                texts.append(clean(text))
            return numbers[key]

        def fields(call: CallView) -> dict[str, Any]:
            body = (call.request and call.request()) or {}
            request = [
                [name, list(map(number, value))]
                if name in _CONVERSATION and isinstance(value, list)
                else number({name: value})
                for name, value in body.items()
            ]
            return {"request": request, "response": call.response and number(call.response)}

        calls = {_file(t): list(map(fields, self._calls[t.key])) for t in self._trials}
        return data_script({"calls": calls, "texts": texts})


def data_script(detail: Any) -> bytes:
    """A script that hands clean data to the element that loaded it."""
    event = f'new CustomEvent("data", {encode({"detail": detail})})'
    return f"/* everyrun site */ document.currentScript.dispatchEvent({event});".encode()


def _file(trial: Trial) -> str:
    return addresses.trial_file(trial.variant, trial.number)


def _cleaned(value: Any, clean: Callable[[str], str]) -> Any:
    return map_leaves(value, lambda leaf: clean(leaf) if isinstance(leaf, str) else leaf, keys=True)


def _searchable_texts(trial: Trial) -> Iterator[tuple[int | str, str | None]]:
    """With a step's number or a section's id. The system prompt would match in every trial."""
    for number, step in enumerate(trial.steps, 1):
        if step.role != "system":
            yield number, step.text
            yield number, step.reasoning
            for call in step.tool_calls:
                yield number, str(call)
            for made in step.user_calls:
                yield number, f"{made.call}\n{made.result}"
    yield "logs", without_folders(trial.logs)
    yield "main", without_folders(trial.error or "")
