"""The commands that play recorded trials again: `replay` and `fork`."""

import json
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Exit, Option

from everyrun.cli import flags
from everyrun.cli.output import print_bytes, print_json, print_notice, warn
from everyrun.options import FORK_OPTIONS, REPLAY_OPTIONS

if TYPE_CHECKING:
    from everyrun.records import Trial

_Suites = Annotated[list[str] | None, flags.suite(help="For a log, or if the run's own has moved.")]
_Env = Annotated[
    list[str] | None, flags.env(help="Set a variable, beside the run's own. Repeatable.")
]


@flags.run_options(
    *REPLAY_OPTIONS,
    defaults=False,
    agent="Run this code on the recorded model replies.",
    judge_model="Ask `judge` questions again. [default: keep the answers]",
)
def replay(
    name: flags.SourceName = "latest",
    task: Annotated[str | None, flags.TASK] = None,
    number: Annotated[int | None, flags.TRIAL] = None,
    variant: flags.Variant = "base",
    suites: _Suites = None,
    keep: Annotated[
        bool, Option("--keep-db", help="Keep the database of TRIAL, and print its URL.")
    ] = False,
    step: Annotated[
        int | None,
        Option(metavar="K", min=1, help="Stop after this step of TRIAL, and keep the database."),
    ] = None,
    env: _Env = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Play recorded trials again on fresh databases, with no model, as a new run."""
    from everyrun.cli.playing import finish, print_results, run_with_progress
    from everyrun.engine import Selection, open_recorded, replay_run, replay_to_step
    from everyrun.processes import run_sync

    if (keep or step) and number is None:
        raise BadParameter("name one TASK and TRIAL.", param_hint="--step" if step else "--keep-db")
    source, skipped = open_recorded(name, store)
    warn(skipped=skipped)
    selection = Selection(task, number, variant, keep or bool(step))
    chosen: Any = {"selection": selection, "suites": suites or (), "given": given | {"env": env}}
    if step:
        trial = run_sync(replay_to_step(source, step, **chosen))
        warn(f"at step {m.step}, {m.message}" for m in trial.marks if m.kind == "diverged")
        return _print_database(trial, {"step": step} if as_json else None)
    results = run_with_progress(partial(replay_run, source, **chosen), store)
    if not keep or not (trials := list(results[0].trials())):
        finish(results, store, as_json)
    if not as_json:
        print_results(results, store, as_json)
    _print_database(trials[0], results[0].to_json() if as_json else None)
    raise Exit(results[0].exit_status)


def _print_database(trial: "Trial", document: dict[str, Any] | None) -> None:
    """Print the address of the database that a trial kept, in the JSON document if given."""
    from everyrun.records import EveryrunError, InputError

    if "database" not in trial.metadata:
        raise EveryrunError(f"no database was kept. {trial.problem or ''}".strip())
    if not (url := trial.metadata["database"]):
        raise InputError("this suite's backend cannot keep a database.")
    if document is None:
        print_notice("The database is kept, and is yours to delete:")
        print_bytes([f"{url}\n".encode()])
    else:
        print_json(document | {"database": url})


@flags.run_options(
    *FORK_OPTIONS,
    defaults=False,
    trials="Forks to play. [default: 20]",
    model="Go on with this model. [default: the run's]",
    agent="Go on with this agent. [default: the run's]",
    user_model="Plays the user; or `script`. [default: the run's]",
)
def fork(
    name: flags.RunName,
    task: Annotated[str, flags.TASK],
    number: Annotated[int, flags.TRIAL],
    step: Annotated[int, Option(metavar="K", min=1, help="The first step to play anew.")],
    written: Annotated[
        str | None,
        Option("--replace", metavar="JSON", help="Step K, written as a line of a solution."),
    ] = None,
    variant: flags.Variant = "base",
    suites: _Suites = None,
    env: _Env = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Keep a trial's steps before K, and play the rest anew many times."""
    from everyrun.cli.playing import finish, run_with_progress
    from everyrun.engine import fork_trial, open_recorded

    try:
        line = None if written is None else json.loads(written) or {}
    except (ValueError, RecursionError):
        problem = """give JSON, such as '{"say": "Shall I go ahead?"}'."""
        raise BadParameter(problem, param_hint="--replace") from None
    source, _ = open_recorded(name, store)
    trial = source.trial(task, number, variant)
    chosen: Any = {"line": line, "suites": suites or (), "given": given | {"env": env}}
    work = partial(fork_trial, source, trial, step, **chosen)
    finish(run_with_progress(work, store), store, as_json)
