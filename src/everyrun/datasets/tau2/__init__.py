"""Runs a checkout of tau2-bench as it is: its prompts, environments, limits and evaluators.

Start at `reader.py`, which turns its tasks into a suite. Its code runs only in its own interpreter,
under `scripts/`. `environment.py` reaches that for a trial's calls, and `graders.py` for a verdict.
`trace_formats.py` imports its results, and `results.py` reads the tasks that they embed.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from everyrun.report.formatting import percent
from everyrun.stats.intervals import DECIMALS
from everyrun.stats.summary import ExtraFigure, TaskSummary
from everyrun.suites import Suite, SuiteFormat

_LEADERBOARD_K = 4


def _matches(path: Path) -> bool:
    from everyrun.datasets.tau2.checkout import find_root

    return find_root(path) is not None


def _load(path: Path, python: str) -> Suite:
    from everyrun.datasets.tau2.reader import read_checkout

    return read_checkout(path, python)


def _load_for_replay(path: Path, python: str, results: Path) -> Suite:
    from everyrun.datasets.tau2.reader import read_for_replay

    return read_for_replay(path, python, results)


def _figures(tasks: Sequence[TaskSummary]) -> Iterator[ExtraFigure]:
    """Each domain's pass^1 to pass^4, the mean of C(c,k)/C(n,k), as the leaderboard has them.

    n counts a task's graded trials. A domain has none if trials were skipped or are missing, or a
    task has no verdict. A suite of one domain needs none, since they are its headline.
    """
    domains = defaultdict(list)
    for task in tasks:
        if task.suite == "tau2" and "/" in task.task:
            domains[task.task.partition("/")[0]].append(task)
    for domain, own in domains.items():
        if any(task.skipped or task.missing or not task.graded for task in own):
            continue
        most = min(_LEADERBOARD_K, *(task.graded for task in own))
        by_k = {
            k: round(
                math.fsum(math.comb(t.passed, k) / math.comb(t.graded, k) for t in own) / len(own),
                DECIMALS,
            )
            for k in range(1, most + 1)
        }
        listed = ", ".join(f"pass^{k} {percent(value)}" for k, value in by_k.items())
        size = f"{len(own)} task{'s' * (len(own) != 1)}"
        yield ExtraFigure(f"{domain}_pass_hat_k", by_k, f"{domain}, {size}: {listed}")


SUITE_FORMAT = SuiteFormat(_matches, _load, _figures, _load_for_replay)
