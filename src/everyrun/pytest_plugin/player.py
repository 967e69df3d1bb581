"""Plays the selected tasks of a suite together, once, however many workers ask for them."""

import glob
import hashlib
import json
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import pytest
from filelock import FileLock

from everyrun.engine import Result, find_python, load_run, run
from everyrun.pytest_plugin.options import Settings
from everyrun.records import EveryrunError
from everyrun.store import store_folder
from everyrun.suites import Suite, load_suite

SHARED_FOLDER = "everyrun_shared_folder"


class Player:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Settled now, since other tests may change the directory and the environment.
        self._store = store_folder(None).resolve()
        self._played: dict[str, Result | str] = {}

    def load(self, path: Path) -> Suite:
        arguments = self._settings.arguments
        python, isolate = find_python(arguments.get("python")), bool(arguments.get("isolate"))
        return load_suite(path, python=python, isolate=isolate)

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
                word = {"error": played} if isinstance(played, str) else {"run": played.id}
                note.write_text(json.dumps(word))
            word = json.loads(note.read_text())
        return load_run(word["run"], store=self._store) if "run" in word else word["error"]

    def _play(self, suite: Suite, tasks: Sequence[str]) -> Result | str:
        chosen = [glob.escape(task) for task in tasks] if len(tasks) < len(suite.tasks) else []
        try:
            with chdir(self._settings.folder):
                return run(suite, tasks=chosen, store=self._store, **self._settings.arguments)
        except EveryrunError as error:
            return str(error)
