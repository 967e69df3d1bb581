"""Runs a checkout in ThinkingBox's format as it is: its prompts, servers, stop rules and tests.

everyrun reaches this folder through two entry points: `SUITE_FORMAT` here, and `TRACE_FORMAT` in
`results.py`. Start at `reader.py`, which turns a checkout's files into a suite. In a trial,
`servers.py` calls the tool servers, `effects.py` reads their state, and `graders.py` runs the test.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from everyrun.report.formatting import percent
from everyrun.stats.intervals import DECIMALS
from everyrun.stats.summary import ExtraFigure, TaskSummary
from everyrun.suites import Suite, SuiteFormat


def _matches(path: Path) -> bool:
    from everyrun.datasets.thinkingbox.checkout import find_checkout

    return find_checkout(path) is not None


def _load(path: Path, python: str) -> Suite:
    from everyrun.datasets.thinkingbox.reader import read_dataset

    return read_dataset(path, python)


def _figures(tasks: Sequence[TaskSummary]) -> Iterator[ExtraFigure]:
    """For each k up to n, the mean of (c/n)^k over the tasks, as `tb agg` has it.

    It is biased upwards, unlike our own pass^k, and it counts an errored trial as a failure. There
    is none if the tasks differ in n, or if trials were skipped or are missing.
    """
    sizes = {task.graded + task.errored for task in tasks}
    if len(sizes) != 1 or any(task.skipped or task.missing or task.unscored for task in tasks):
        return
    (n,) = sizes
    by_k = {
        k: round(math.fsum((task.passed / n) ** k for task in tasks) / len(tasks), DECIMALS)
        for k in range(1, n + 1)
    }
    text = f"pass^{n} as ThinkingBox computes it, the mean of (c/n)^{n}: {percent(by_k[n])}"
    yield ExtraFigure("pass_hat_k", by_k, text)


SUITE_FORMAT = SuiteFormat(_matches, _load, _figures)
