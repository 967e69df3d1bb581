"""pass^k as ThinkingBox computes it, so that a run can be set beside its published figures."""

import math
from collections.abc import Sequence

from everyrun.stats.intervals import DECIMALS
from everyrun.stats.summary import TaskSummary

PREFIX = "thinkingbox"
"""The name of every suite that is read or imported from ThinkingBox's formats starts with this."""


def thinkingbox_pass_hat_k(tasks: Sequence[TaskSummary]) -> dict[int, float]:
    """For each k up to n, the mean of (c/n)^k over the ThinkingBox tasks, as `tb agg` has it.

    It is biased upwards, unlike our own pass^k, and it counts an errored trial as a failure. It is
    empty if there is no such task, if they differ in n, or if trials were skipped or are missing.
    """
    own = [task for task in tasks if task.suite.startswith(PREFIX)]
    sizes = {task.graded + task.errored for task in own}
    if len(sizes) != 1 or any(task.skipped or task.missing or task.unscored for task in own):
        return {}
    (n,) = sizes
    return {
        k: round(math.fsum((task.passed / n) ** k for task in own) / len(own), DECIMALS)
        for k in range(1, n + 1)
    }
