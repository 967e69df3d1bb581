"""The commands that read or move stored runs: `list`, `show`, `compare`, `import` and `export`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from everyrun.cli import flags
from everyrun.cli.output import (
    print_bytes,
    print_json,
    print_notice,
    print_screen,
    store_flag,
    warn,
)


def list_runs(
    limit: Annotated[int, Option(metavar="N", min=1, help="How many to list.")] = 50,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """List the stored runs, newest first."""
    from everyrun.engine import stored_runs
    from everyrun.report.terminal.run import run_list

    results = stored_runs(store)
    summaries = [result.summary for result in results[:limit]]
    if as_json:
        print_json({"runs": [summary.to_json() for summary in summaries]})
    elif summaries:
        print_screen(run_list(summaries))
    else:
        print_notice("There are no runs yet. Try `everyrun demo`.")
    if results[limit:]:
        print_notice(f"Older runs that are not listed: {len(results) - limit}. Raise --limit.")


@flags.run_options("require", "interval")
def show(
    name: flags.RunName = "latest",
    task: Annotated[str | None, flags.TASK] = None,
    number: Annotated[int | None, flags.TRIAL] = None,
    variant: flags.Variant = "base",
    full: Annotated[bool, Option("--full", help="Fold nothing, and show reasoning.")] = False,
    request: Annotated[
        int | None, Option(metavar="STEP", help="Print the request to the model that gave STEP.")
    ] = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show a run's summary, a task's trials, or one trial step by step."""
    from everyrun.cli.playing import print_results
    from everyrun.diagnosis import proof_of
    from everyrun.engine import load_run
    from everyrun.report.terminal.trial import task_screen, trial_screen
    from everyrun.report.views.model_calls import request_at
    from everyrun.stats import verify_gates
    from everyrun.traces import trial_json

    if "require" in given and task is not None:
        raise BadParameter("a gate is for the whole run. Leave out TASK.", param_hint="--require")
    if request is not None and number is None:
        raise BadParameter("name the TASK and the TRIAL too.", param_hint="--request")
    result = load_run(name, store=store)
    run = result.run
    label = {"run": run.id, "scripted": run.scripted}
    if task is None:
        run.options = run.options.but(**given)
        verify_gates(run)
        print_results([result], store, as_json)
        raise Exit(result.exit_status if "require" in given else 0)
    if number is not None:
        trial = result.trial(task, number, variant)
        proof = proof_of(result, trial)
        if request is not None:
            print_json(request_at(result, trial, request))
        elif as_json:
            print_json(label | trial_json(trial) | ({"proof": proof.to_json()} if proof else {}))
        else:
            print_screen(trial_screen(run, trial, full=full, proof=proof))
    elif as_json:
        print_json(label | {"trials": [trial_json(trial) for trial in result.trials(task)]})
    else:
        print_screen(task_screen(run, list(result.trials(task)), task, store_flag(store)))


@flags.run_options("accept_changed_tasks")
def compare(
    before: Annotated[
        str,
        Argument(metavar="A", help="The baseline: an id, a label, an exported file, or `latest`."),
    ],
    after: Annotated[str, Argument(metavar="B", help="The run to judge against it.")],
    fail_on_regression: Annotated[
        bool,
        Option("--fail-on-regression", help="Exit 1 if B is worse than A by more than noise."),
    ] = False,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Say whether one run is better or worse than another, and on which tasks."""
    from everyrun import stats
    from everyrun.cli.playing import explain_status
    from everyrun.engine.results import load_whole_run
    from everyrun.records import InputError
    from everyrun.report.formatting import suite_names
    from everyrun.report.terminal.comparison import comparison_screen

    a, b = (load_whole_run(name, store).summary for name in (before, after))
    comparison = stats.compare(a, b)
    if not (comparison.tasks or (fail_on_regression and comparison.left_out["edited"])):
        raise InputError(
            f"{before} ({suite_names(a.run)}) and {after} ({suite_names(b.run)}) "
            "have no unchanged task that both graded. Compare two runs of one suite."
        )
    if as_json:
        print_json(comparison.to_json())
    else:
        print_screen(comparison_screen(comparison, store_flag(store)))
    warn(comparison.warnings)
    if fail_on_regression:
        accepted = given.get("accept_changed_tasks", False)
        explain_status(comparison, accepted)
        raise Exit(comparison.exit_status(accepted))


@flags.run_options("require", "interval")
def import_runs(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Files or folders.")],
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Read other tools' results and traces, or an export, as a run."""
    from everyrun.cli.playing import print_results
    from everyrun.engine import import_run

    result, skipped = import_run(paths, store, **given)
    warn(skipped=skipped)
    print_results([result], store, as_json)
    gates = {gate.status for gate in result.summary.gates}
    raise Exit(1 if "failed" in gates else 3 if skipped or "incomplete" in gates else 0)


class ExportFormat(StrEnum):
    """What `export` can write."""

    jsonl = "jsonl"
    csv = "csv"
    junit = "junit"
    markdown = "markdown"


@flags.run_options(
    "against",
    "accept_changed_tasks",
    against="For markdown: show the change from this run, as `compare` finds it.",
)
def export(
    name: flags.RunName = "latest",
    kind: Annotated[
        ExportFormat, Option("--format", help="`import` reads jsonl back.")
    ] = ExportFormat.jsonl,
    output: Annotated[
        Path | None, flags.output(metavar="FILE", help="[default: standard output]")
    ] = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
) -> None:
    """Write a run as JSON Lines, CSV, JUnit XML or Markdown."""
    from everyrun.engine.results import load_run, load_whole_run
    from everyrun.files import write_file
    from everyrun.report.exports import EXPORTS

    if any(given.values()) and kind != ExportFormat.markdown:
        raise BadParameter("only --format markdown shows a baseline.", param_hint="--against")
    result = load_run(name, store=store)
    if against := given.get("against"):
        load_whole_run(against, store)
        result = replace(load_whole_run(name, store), against=against)
    if given.get("accept_changed_tasks"):
        result.run.options = result.run.options.but(accept_changed_tasks=True)
    chunks = EXPORTS[kind](result)
    if output:
        write_file(output, chunks)
    else:
        print_bytes(chunks)
