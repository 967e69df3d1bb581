"""`everyrun regrade`."""

from typing import Annotated

from typer import Option

from everyrun.cli import flags


def regrade(
    name: flags.RunName = "latest",
    suites: Annotated[
        list[str] | None,
        Option("--suite", metavar="SUITE", help="Where the suite is now, if it has moved."),
    ] = None,
    judge_model: flags.JudgeModel = None,
    require: flags.Require = None,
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
    from everyrun.cli.playing import finish, play
    from everyrun.engine import load_run, regrade_run

    old = load_run(name, store=store)
    old.run.options = old.run.options.but(suites=suites, judge_model=judge_model, require=require)
    result = play(lambda opened, _: regrade_run(old.run, old.trials(), opened, force=force), store)
    finish(result, store, as_json)
