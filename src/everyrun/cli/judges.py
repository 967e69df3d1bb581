"""`everyrun judges`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from everyrun.cli import flags


def judges(
    pairs: Annotated[
        str,
        Argument(
            metavar="PAIRS",
            help="Labelled pairs: .csv, .jsonl or .yaml, LLMBar's or PandaLM's, or `builtin`.",
        ),
    ],
    models: Annotated[
        list[str] | None, Option("--model", metavar="MODEL", help="A judge to ask. Repeatable.")
    ] = None,
    verdicts: Annotated[
        list[Path] | None,
        Option("--verdicts", metavar="FILE", help="A judge's stored verdicts. Repeatable."),
    ] = None,
    temperature: flags.Temperature = None,
    reasoning_effort: flags.ReasoningEffort = None,
    max_tokens: Annotated[int | None, Option(metavar="N", help="For each reply.")] = None,
    jobs: flags.Jobs = None,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Audit models as judges: agreement with the labels, and bias for position and length."""
    from everyrun.cli.measuring import announce, measure
    from everyrun.cli.output import print_json, print_screen
    from everyrun.records import InputError, ModelSettings, RunOptions
    from everyrun.report.terminal.watch import audit_screen
    from everyrun.store import Store
    from everyrun.watch import AuditPlan

    options = RunOptions(settings=ModelSettings(temperature, reasoning_effort, max_tokens))
    plan = AuditPlan.read(pairs, models or [], verdicts or [], options.but(jobs=jobs))
    if plan.runs:
        announce(plan.runs)
        with Store(store) as opened:
            measure(plan.runs, opened, "judges")
    audit = plan.audit()
    if audit.gaps and not audit.judges and all(job.refused for job in plan.runs):
        raise InputError(" ".join(audit.gaps.values()))
    if as_json:
        print_json(audit.to_json())
    else:
        print_screen(audit_screen(audit))
    if audit.gaps or any(job.progress.errored for job in plan.runs):
        raise Exit(3)
