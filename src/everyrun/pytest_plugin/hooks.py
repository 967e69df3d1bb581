"""The hooks of a session that has an agent or a model to test."""

import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from everyrun.credentials import redact
from everyrun.pytest_plugin.nodes import SuiteFile, TaskItem
from everyrun.pytest_plugin.options import Settings
from everyrun.pytest_plugin.player import SHARED_FOLDER, Player


class Hooks:
    def __init__(self, settings: Settings) -> None:
        self._player = Player(settings)
        self._shared_folder: str | None = None
        self._summaries: dict[str, None] = {}

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> SuiteFile | None:
        if file_path.name not in ("suite.yaml", "suite.yml"):
            return None
        return SuiteFile.from_parent(parent, path=file_path, player=self._player)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tell each xdist worker where to leave word of a run that it has played."""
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
