"""`everyrun show`."""

from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from everyrun.cli import flags


def show(
    name: flags.RunName = "latest",
    task: Annotated[str | None, Argument(metavar="TASK", help="Its id, or suite/id.")] = None,
    number: Annotated[int | None, Argument(metavar="TRIAL", help="Counted from 0.")] = None,
    variant: Annotated[
        str, Option(metavar="NAME", help="The fault or injection of TRIAL.")
    ] = "base",
    full: Annotated[bool, Option("--full", help="Fold nothing, and show reasoning.")] = False,
    require: flags.Require = None,
    interval: flags.IntervalChoice = None,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show a run's summary, a task's trials, or one trial step by step."""
    from everyrun.cli.output import print_json, print_screen, store_flag
    from everyrun.cli.playing import print_summary
    from everyrun.engine import load_run
    from everyrun.report.terminal.trial import task_screen, trial_screen
    from everyrun.traces import trial_json

    if require and task is not None:
        raise BadParameter("a gate is for the whole run. Leave out TASK.", param_hint="--require")
    result = load_run(name, store=store)
    run = result.run
    label = {"run": run.id, "scripted": run.scripted}
    if task is None:
        run.options = run.options.but(require=require, interval=interval)
        print_summary(result, store, as_json)
        raise Exit(result.exit_status if require else 0)
    if number is not None:
        trial = result.trial(task, number, variant)
        if as_json:
            print_json(label | trial_json(trial))
        else:
            print_screen(trial_screen(run, trial, full=full))
    elif as_json:
        print_json(label | {"trials": [trial_json(trial) for trial in result.trials(task)]})
    else:
        print_screen(task_screen(run, list(result.trials(task)), task, store_flag(store)))
