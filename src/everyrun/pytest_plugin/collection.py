"""Collects each suite as a file of tests and each task as a test, and plays them."""

import glob
import hashlib
import json
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import pytest
from filelock import FileLock

from everyrun.credentials import redact
from everyrun.engine import Result, find_python, load_run, run
from everyrun.pytest_plugin.options import PluginSettings, in_pytest_terms
from everyrun.pytest_plugin.reporting import explain_task, sum_up_run
from everyrun.records import EveryrunError, Task
from everyrun.report.formatting import printable
from everyrun.store import store_folder
from everyrun.suites import Suite, load_suite, sample_members

SHARED_FOLDER = "everyrun_shared_folder"


class SuitePlayer:
    """Plays the selected tasks of a suite together, once, however many xdist workers ask."""

    def __init__(self, settings: PluginSettings) -> None:
        self._settings = settings
        # Read now, since other tests may change the directory and the environment.
        self._store = store_folder(None).resolve()
        self._played: dict[str, Result | str] = {}

    def load(self, path: Path) -> Suite:
        arguments = self._settings.arguments
        python, isolate = find_python(arguments.get("python")), bool(arguments.get("isolate"))
        return load_suite(path, python=python, isolate=isolate)

    def tasks_of(self, suite: Suite) -> list[Task]:
        return sample_members(suite.tasks, self._settings.arguments.get("sample"), seed=0)

    def play(self, suite: Suite, tasks: Sequence[str], config: pytest.Config) -> Result | str:
        """The run, or why there is none."""
        if suite.source not in self._played:
            shared = getattr(config, "workerinput", {}).get(SHARED_FOLDER)
            self._played[suite.source] = (
                self._play_once(suite, tasks, Path(shared)) if shared else self._play(suite, tasks)
            )
        return self._played[suite.source]

    def _play_once(self, suite: Suite, tasks: Sequence[str], shared: Path) -> Result | str:
        """The first worker to come plays. The others wait, and read its run from the store."""
        note = shared / hashlib.sha256(suite.source.encode()).hexdigest()
        with FileLock(f"{note}.lock"):
            if not note.exists():
                # If this worker dies, no other may give the agent a second try.
                note.write_text(json.dumps({"error": "The worker that played this suite died."}))
                played = self._play(suite, tasks)
                outcome = {"error": played} if isinstance(played, str) else {"run": played.id}
                note.write_text(json.dumps(outcome))
            outcome = json.loads(note.read_text())
        return load_run(outcome["run"], store=self._store) if "run" in outcome else outcome["error"]

    def _play(self, suite: Suite, tasks: Sequence[str]) -> Result | str:
        chosen = [glob.escape(task) for task in tasks] if len(tasks) < len(suite.tasks) else []
        try:
            with chdir(self._settings.folder):
                return run(suite, tasks=chosen, store=self._store, **self._settings.arguments)
        except EveryrunError as error:
            return str(error)


class SuiteFile(pytest.File):
    """A suite.yaml, whose tests are its tasks."""

    def __init__(self, *, player: SuitePlayer, **node: Any) -> None:
        super().__init__(**node)
        self._player = player

    def collect(self) -> Iterator["TaskItem"]:
        try:
            suite = self._player.load(self.path)
        except EveryrunError as error:
            raise self.CollectError(printable(in_pytest_terms(str(error)))) from None
        for task in self._player.tasks_of(suite):
            name = printable(task.id)
            yield TaskItem.from_parent(self, name=name, suite=suite, task=task, player=self._player)


class TaskItem(pytest.Item):
    """A task. It passes if every trial did, and fails if any failed. Otherwise its setup errors."""

    def __init__(self, *, suite: Suite, task: Task, player: SuitePlayer, **node: Any) -> None:
        super().__init__(**node)
        self._suite, self._task, self._player = suite, task, player
        self._failure: str | None = None
        self.run_summary: str | None = None
        self.add_marker("everyrun")
        self.extra_keyword_matches.update(task.tags)

    def setup(self) -> None:
        if self.config.getoption("setuponly"):
            return
        result = self._player.play(self._suite, self._selected(), self.config)
        if isinstance(result, str):
            pytest.fail(printable(in_pytest_terms(result)), pytrace=False)
        summary = result.summary
        task = next(task for task in summary.by_task if task.task == self._task.id)
        self.run_summary = sum_up_run(summary)
        self.user_properties += [
            ("everyrun_run", result.id),
            ("everyrun_passed", f"{task.passed}/{task.graded}"),
            ("everyrun_scripted", result.run.scripted),
        ]
        if task.draft and task.unscored == result.run.options.trials:
            pytest.skip(f"a draft, so its trials are unscored. See `everyrun accept {result.id}`.")
        if task.failed:
            self._failure = explain_task(result, task)
        elif task.passed < result.run.options.trials:
            pytest.fail(explain_task(result, task), pytrace=False)
        elif task.uncertain:
            caveat = f"{task.uncertain} of them only after an interruption, so they prove nothing"
            fix = "Run it again. With --everyrun-gateway, an outage costs a call and not a trial."
            pytest.fail(f"Its trials passed, {caveat}. {fix}", pytrace=False)

    def runtest(self) -> None:
        if self._failure:
            pytest.fail(self._failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, printable(f"{self._suite.name}/{self._task.id}")

    def _selected(self) -> list[str]:
        """The tasks of this suite that the session is going to ask for."""
        wanted = (
            item._task.id
            for item in self.session.items
            if isinstance(item, TaskItem) and item.path == self.path
            if not item.get_closest_marker("skip")
        )
        return list(dict.fromkeys([*wanted, self._task.id]))


class Hooks:
    """The hooks of a pytest session that has an agent or a model to test."""

    def __init__(self, settings: PluginSettings) -> None:
        self._player = SuitePlayer(settings)
        self._shared_folder: str | None = None
        self._summaries: dict[str, None] = {}

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> SuiteFile | None:
        if file_path.name not in ("suite.yaml", "suite.yml"):
            return None
        return SuiteFile.from_parent(parent, path=file_path, player=self._player)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tell each xdist worker where to record the id of a run that it has played."""
        if self._shared_folder is None:
            folder = tempfile.TemporaryDirectory(prefix="everyrun-pytest-")
            node.config.add_cleanup(folder.cleanup)
            self._shared_folder = folder.name
        node.workerinput[SHARED_FOLDER] = self._shared_folder

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(item, TaskItem):
            report.everyrun_summary = item.run_summary  # Reports are all that workers send back.
            report.sections = [(title, redact(text)) for title, text in report.sections]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if summary := getattr(report, "everyrun_summary", None):
            self._summaries[summary] = None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summaries:
            terminalreporter.section("everyrun")
        for summary in self._summaries:
            terminalreporter.line(summary)
