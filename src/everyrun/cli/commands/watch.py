"""The commands that measure models: `watch` and `judges`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from everyrun.cli import flags
from everyrun.cli.output import print_json, print_screen


@flags.run_options(
    "temperature", "reasoning_effort", "max_tokens", "jobs", max_tokens="For each reply."
)
def judges(
    pairs: Annotated[
        str,
        Argument(
            metavar="PAIRS",
            help="Labelled pairs: .csv, .jsonl or .yaml, LLMBar's or PandaLM's, or `builtin`.",
        ),
    ],
    models: Annotated[list[str] | None, flags.model(help="A judge to ask. Repeatable.")] = None,
    verdicts: Annotated[
        list[Path] | None,
        Option("--verdicts", metavar="FILE", help="A judge's stored verdicts. Repeatable."),
    ] = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Audit models as judges: agreement with the labels, and bias for position and length."""
    from everyrun.cli.measuring import announce, measure
    from everyrun.records import InputError, RunOptions
    from everyrun.report.terminal.watch import audit_screen
    from everyrun.store import Store
    from everyrun.watch import AuditPlan

    plan = AuditPlan.read(pairs, models or [], verdicts or [], RunOptions().but(**given))
    if plan.runs:
        announce(plan.runs)
        with Store(store) as opened:
            measure(plan.runs, opened, "judges")
    audit = plan.audit()
    if audit.gaps and not audit.judges and all(run.refused for run in plan.runs):
        raise InputError(" ".join(audit.gaps.values()))
    if as_json:
        print_json(audit.to_json())
    else:
        print_screen(audit_screen(audit))
    if audit.gaps or any(run.progress.errored for run in plan.runs):
        raise Exit(3)


@flags.run_options("max_time")
def watch(
    path: Annotated[
        Path | None, Argument(metavar="CONFIG", help="What to measure. [default: watch.yaml]")
    ] = None,
    fail_on_drift: Annotated[
        bool, Option("--fail-on-drift", help="Exit 1 if any series has any flag.")
    ] = False,
    new_baseline: Annotated[
        list[str] | None,
        Option(
            "--new-baseline",
            metavar="SERIES",
            help="Accept this run's level for `MODEL on TRACK`, a model, a track or `all`. "
            "Repeatable.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the input and count the calls, but make none.")
    ] = False,
    init: Annotated[
        bool, Option("--init", help="Write a starter CONFIG and a GitHub Actions workflow.")
    ] = False,
    demo: Annotated[
        bool, Option("--demo", help="Make three weeks of history with scripted models.")
    ] = False,
    output: Annotated[
        Path | None,
        flags.output(metavar="DIR", help="For --demo. [default: watch-demo in the store]"),
    ] = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure models, add the scores to their history, and flag real change."""
    from everyrun.cli import measuring

    if init + demo + dry_run > 1:
        raise BadParameter("give only one of --init, --demo and --dry-run.")
    if demo and path:
        raise BadParameter("--demo takes no CONFIG: it keeps a history of its own, in -o DIR.")
    if new_baseline and (init or demo):
        raise BadParameter("--new-baseline is for a run that measures, not --init or --demo.")
    if output and not demo:
        raise BadParameter("-o is for --demo. CONFIG says where `history` and `site` go.")
    max_time = given.get("max_time")
    if max_time is not None and max_time <= 0:
        raise BadParameter("it must be more than 0.", param_hint="--max-time")
    path, series = path or measuring.DEFAULT_CONFIG, new_baseline or []
    if init:
        measuring.watch_init(path, as_json)
    elif dry_run:
        measuring.watch_dry_run(path, series, as_json)
    elif demo:
        measuring.watch_demo(output, store, as_json)
    else:
        point, finished = measuring.watch_once(path, series, max_time, store, as_json)
        if fail_on_drift and any(each.drift.flagged for each in point.results):
            raise Exit(1)
        if not finished or all(each.gap for each in point.results):
            raise Exit(3)
