import io

import pytest
from rich.console import Console

from everyrun.records import Planned, Run, RunOptions, Trial
from everyrun.report.terminal.comparison import comparison_screen
from everyrun.stats import compare, summarize


def summary(name, passes, origin="run"):
    plan, options = [Planned("bank", "pay", 10)], RunOptions(trials=10)
    run = Run(id=name, origin=origin, directory="/srv/shop", plan=plan, options=options)
    outcomes = ["passed"] * passes + ["failed"] * (10 - passes)
    trials = [Trial(suite="bank", task="pay", number=n, outcome=o) for n, o in enumerate(outcomes)]
    return summarize(run, trials)


@pytest.mark.parametrize("origin", ["run", "replay", "watch"])
def test_more_trials_are_offered_only_for_a_run_that_can_be_resumed(origin):
    comparison = compare(summary("old", 10), summary("new", 7, origin))

    Console(file=(screen := io.StringIO())).print(comparison_screen(comparison))

    assert "everyrun resume old -n" in screen.getvalue()
    assert ("everyrun resume new -n" in screen.getvalue()) == (origin == "run")
