"""The commands that make a run: `run`, `resume` and `regrade`."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from typer import Option

from everyrun.cli import flags
from everyrun.options import OPTIONS


@flags.run_options(*OPTIONS, matrix=True)
def run(
    suites: flags.Suites,
    given: flags.Given,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Play nothing. Say what the run would need and cost.")
    ] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Play every task many times, grade the database, and report pass^k.

    Repeating --agent, --model, or --env with one name makes a run for each combination.
    """
    from everyrun.cli.playing import finish, print_forecasts, run_with_progress
    from everyrun.engine import forecast_runs, load_matrix, matrix_options, start_runs
    from everyrun.processes import run_sync

    requests = load_matrix(suites, matrix_options(given))
    if dry_run:
        print_forecasts(run_sync(forecast_runs(requests, store)), as_json)
    else:
        finish(run_with_progress(partial(start_runs, requests), store), store, as_json)


@flags.run_options(
    "jobs",
    "processes",
    "cluster",
    "require",
    "stop_early",
    "against",
    "accept_changed_tasks",
    "max_cost",
    "max_time",
    "tool_timeout",
    defaults=False,
)
def resume(
    name: flags.RunName = "latest",
    *,
    more: Annotated[
        int | None,
        Option("--more", "-n", metavar="MORE", min=1, help="Add so many trials to each task."),
    ] = None,
    given: flags.Given,
    agent: Annotated[
        list[str] | None,
        Option("--agent", metavar="AGENT", help="The run's own again, if it held a key."),
    ] = None,
    env: Annotated[
        list[str] | None, flags.env(help="The run's own again, if it held a key.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Go on even if the suite or the agent's code has changed.")
    ] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Play a run's errored and missing trials, or those of its whole matrix.

    Graded trials are never played again. --max-cost, --max-time, --stop-early, --processes and
    --cluster hold for one command, so give them again if you want them.
    """
    from everyrun.cli.playing import finish, run_with_progress
    from everyrun.engine import load_run, resume_forks, resume_runs
    from everyrun.records import InputError

    run = load_run(name, store=store).run
    if run.options.replay:
        raise InputError(f"run {run.id} is a replay, which costs nothing. Replay it again.")
    if run.parent and (more or "against" in given):
        raise InputError(f"run {run.id} is of forks, which take no -n or --against. Fork again.")
    if run.parent:
        forks = partial(resume_forks, run, given=given | {"env": env})
        finish(run_with_progress(forks, store), store, as_json)
    work = partial(
        resume_runs,
        run,
        given=given,
        force=force,
        more=more or 0,
        agents=agent or (),
        env=env or (),
    )
    finish(run_with_progress(work, store), store, as_json)


@flags.run_options("judge_model", "require")
def regrade(
    name: flags.RunName = "latest",
    suites: Annotated[
        list[str] | None, flags.suite(help="Where the suite is now, if it has moved.")
    ] = None,
    *,
    given: flags.Given,
    force: Annotated[
        bool,
        Option(
            "--force",
            help="Go on even if a task's start state or request has changed, and keep no "
            "result of a check that has not.",
        ),
    ] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Grade stored trials with today's checks, as a new run. The agent is not called."""
    from everyrun.cli.playing import finish, run_with_progress
    from everyrun.engine import load_run, regrade_run

    old = load_run(name, store=store)
    old.run.options = replace(
        old.run.options.but(**given), suites=tuple(suites or old.run.options.suites)
    )
    results = run_with_progress(
        lambda opened, _: regrade_run(old.run, old.trials(), opened, force=force), store
    )
    finish(results, store, as_json)
