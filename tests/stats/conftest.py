import pytest

from everyrun.records import BASE, Planned, Run, RunOptions, Verdict
from everyrun.stats import summarize

OUTCOMES = {"P": "passed", "F": "failed", "E": "errored", "U": "unscored"}


def _summary_of(*tasks, **options):
    plan, verdicts = [], []
    for index, letters in enumerate(tasks):
        plan.append(Planned("shop", f"t{index}", len(letters), BASE))
        verdicts += [
            Verdict(suite="shop", task=f"t{index}", number=number, outcome=OUTCOMES[letter])
            for number, letter in enumerate(letters)
            if letter != "."
        ]
    trials = max(map(len, tasks), default=1)
    return summarize(Run(options=RunOptions(trials=trials, **options), plan=plan), verdicts)


@pytest.fixture(scope="session")
def summary_of():
    """A string for each task and a letter for each trial, where "." is one not played."""
    return _summary_of
