"""A suite as a file of tests, and a task as a test."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from everyrun.pytest_plugin.options import in_pytest_terms
from everyrun.pytest_plugin.player import Player
from everyrun.pytest_plugin.wording import explain_task, sum_up_run
from everyrun.records import EveryrunError, Task
from everyrun.report import printable
from everyrun.suites import Suite


class SuiteFile(pytest.File):
    def __init__(self, *, player: Player, **node: Any) -> None:
        super().__init__(**node)
        self._player = player

    def collect(self) -> Iterator["TaskItem"]:
        try:
            suite = self._player.load(self.path)
        except EveryrunError as error:
            raise self.CollectError(printable(in_pytest_terms(str(error)))) from None
        for task in suite.tasks:
            name = printable(task.id)
            yield TaskItem.from_parent(self, name=name, suite=suite, task=task, player=self._player)


class TaskItem(pytest.Item):
    """Passes if every trial did, and fails if any failed. Otherwise it is an error, in setup."""

    def __init__(self, *, suite: Suite, task: Task, player: Player, **node: Any) -> None:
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
        if task.failed:
            self._failure = explain_task(result, task)
        elif task.passed < result.run.options.trials:
            pytest.fail(explain_task(result, task), pytrace=False)
        elif task.uncertain:
            doubt = f"{task.uncertain} of them only after an interruption, so they prove nothing"
            pytest.fail(f"Its trials passed, {doubt}. Run it again.", pytrace=False)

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
