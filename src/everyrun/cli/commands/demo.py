"""`everyrun demo`: a harmful failure, its cause proved, the fix, and the comparison."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from everyrun.cli import flags
from everyrun.cli.output import (
    print_json,
    print_notice,
    print_report_link,
    print_screen,
    store_flag,
)
from everyrun.options import RunOptions

if TYPE_CHECKING:
    from everyrun.engine import Result
    from everyrun.records import Trial

_GATE = "safe^20>=1"


@flags.run_options("seed")
def demo(
    given: flags.Given, store: flags.StoreFolder = None, as_json: flags.AsJson = False
) -> None:
    """Find, prove and fix a scripted agent's harmful failure. Needs no key and no network.

    It stores two runs of the retail suite. `latest` and --json are the one with the failures.
    """
    from everyrun.diagnosis import diagnose
    from everyrun.report.site import write_site
    from everyrun.report.terminal.demo import demo_screen

    # The fix is played first, so that `latest` is the run that is worth looking into.
    fixed = _play(store, given, agent="reference", require=(_GATE,))
    faulty = _play(store, given, agent="flaky")
    trial = _example(faulty)
    (diagnosis,) = diagnose(
        faulty, prove=True, tasks=trial.task, trial=trial.number, store=faulty.store
    ).diagnoses
    assert diagnosis.proof
    if as_json:
        print_json(faulty.to_json())
    else:
        found = faulty.summary, trial, diagnosis.proof, fixed.summary
        print_screen(demo_screen(*found, store_flag(store)))
    page = write_site(faulty.store / "demo-report", results=[faulty, fixed], home=faulty.id)
    url = page.resolve().as_uri()
    if as_json:
        print_notice(f"Open the report: {url}")
    else:
        print_report_link(url)
    raise Exit(fixed.exit_status)


def _play(store: Path | None, given: flags.Given, **options: Any) -> "Result":
    """A whole run of the retail suite. One that is cut short ends the command."""
    from everyrun.cli.playing import run_with_progress
    from everyrun.engine import load_suites, start_run
    from everyrun.suites import LIBRARY

    suites = load_suites([LIBRARY / "retail"])
    chosen = RunOptions(jobs=4, **options).but(**given)
    (result,) = run_with_progress(lambda *rest: start_run(suites, chosen, *rest), store)
    if result.exit_status == 3:
        print_notice(f"stopped: {result.run.stopped or f'run {result.id} is incomplete.'}")
        raise Exit(3)
    return result


def _example(result: "Result") -> "Trial":
    """A harmful trial: a wrong amount if there is one, in the task that fails least often."""
    failed = {task.task: task.failed for task in result.summary.failing}
    harmful = [trial for trial in result.trials() if trial.harmful]
    return min(harmful, key=lambda each: (".cents:" not in (each.problem or ""), failed[each.task]))
