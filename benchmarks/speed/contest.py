"""Runs one contestant against a scripted model of its own, and verifies that it did the work."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from measure import Cost, measure
from scripted_model import calls
from with_everyrun import EVERYRUN, write_suite
from workload import jobs

HERE = Path(__file__).resolve().parent


class Work(NamedTuple):
    tasks: int = 25
    trials: int = 20
    at_once: int = 64
    script: str = "right"
    seconds: float = 0.0
    """What the model takes for a call."""

    @property
    def total(self) -> int:
        return self.tasks * self.trials

    @property
    def requests(self) -> int:
        return self.total * (len(calls(self.script, jobs(1)[0])) + 1)


Contestant = Callable[[Work, str, Path], tuple[Cost, int]]
"""Given the model's URL and an empty folder: the cost, and how many trials passed."""


def run(contestant: Contestant, work: Work, folder: Path) -> tuple[Cost, int]:
    """The cost, and the most calls that were in flight together."""
    with _model(work) as port:
        cost, passed = contestant(work, f"http://127.0.0.1:{port}/v1", folder)
        counts = _counts(port)
    found = passed, counts["requests"], counts["finished"]
    expected = 0 if work.script == "wrong" else work.total, work.requests, work.total
    if found != expected:
        sys.exit(f"Passes, calls and whole conversations were {found}, and not {expected}.")
    return cost, counts["most_in_flight"]


def script(python: str | Path, name: str) -> Contestant:
    def play(work: Work, url: str, folder: Path) -> tuple[Cost, int]:
        command = [python, HERE / name, url, work.tasks, work.trials, work.at_once]
        cost, output = measure(command, folder, _environment(folder))
        return cost, int(output.split()[-1])

    return play


def everyrun(work: Work, url: str, folder: Path, processes: int = 1) -> tuple[Cost, int]:
    suite = write_suite(folder / "ledger", work.tasks, database=work.script != "talk")
    model = f"compat/scripted@{url}"
    sizes = ["-n", work.trials, "-j", work.at_once, "--processes", processes]
    cost, summary = command(folder, "run", suite, "--model", model, *sizes)
    return cost, summary["trials"]["passed"]


def command(folder: Path, *arguments: object) -> tuple[Cost, dict]:
    """An everyrun command, and the document that it printed."""
    cost, output = measure([*EVERYRUN, *arguments, "--json"], folder, _environment(folder))
    return cost, json.loads(output)


def _environment(folder: Path) -> dict[str, str]:
    """No key, proxy or telemetry setting is inherited, and nothing is left in the real home."""
    return {"PATH": os.defpath, "HOME": str(folder), "PYDANTIC_AI_NO_BANNER": "1"}


@contextmanager
def _model(work: Work) -> Iterator[int]:
    start = [sys.executable, HERE / "scripted_model.py", work.script, str(work.seconds)]
    with subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield int(server.stdout.readline())


def _counts(port: int) -> dict[str, int]:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/counts")
    return json.load(connection.getresponse())
