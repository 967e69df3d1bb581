"""The commands that find where trials went wrong: `profile` and `diagnose`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Exit, Option

from everyrun.cli import flags
from everyrun.cli.output import console, print_json, print_notice, print_screen, store_flag, warn


def profile(
    source: flags.SourceName,
    output: Annotated[Path, flags.output(metavar="FILE", help="The YAML to write.")],
    model: Annotated[str | None, flags.model(help="Suggests more rules, in one call.")] = None,
    mask: flags.Mask = None,
    force: Annotated[bool, Option("--force", help="Replace FILE, with any edits in it.")] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Learn from representative runs what failure looks like in a domain, for `diagnose`."""
    from everyrun.diagnosis import make_profile
    from everyrun.files import write_file
    from everyrun.records import InputError
    from everyrun.report.terminal.diagnosis import profile_screen, profile_yaml

    if output.is_file() and output.stat().st_size and not force:
        raise InputError("this file exists. Add --force to replace it.", str(output))
    made = make_profile(source, model=model, mask=mask or (), store=store)
    write_file(output, [profile_yaml(made).encode()])
    warn(made.warnings, made.skipped)
    if as_json:
        print_json(made.to_json())
    else:
        print_screen(profile_screen(made, output))
    raise Exit(3 if made.skipped else 0)


@flags.run_options(
    "tasks",
    "jobs",
    "max_cost",
    "max_time",
    defaults=False,
    jobs="Forks at once. [default: the run's]",
    max_time="Stop --prove after this long: 20m, 5h.",
)
def diagnose(
    source: flags.SourceName = "latest",
    model: Annotated[str | None, flags.model(help="A judge: one call for each trial.")] = None,
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="Made by `everyrun profile`.")
    ] = None,
    budget: Annotated[
        int | None, Option(metavar="N", min=1, help="Characters in a digest. [default: 50000]")
    ] = None,
    budget_tokens: Annotated[
        int | None, Option(metavar="N", min=1, help="The same in tokens, at 3 characters each.")
    ] = None,
    every: Annotated[
        bool, Option("--all", help="Passed trials too, with every verdict hidden.")
    ] = False,
    labels: Annotated[
        str | None,
        Option(metavar="FILE", help="Score against AgentRx's labels, a CSV, or `inline`."),
    ] = None,
    mask: flags.Mask = None,
    compare_full: Annotated[
        bool, Option("--compare-full", help="Also judge whole trials, and list what changes.")
    ] = False,
    prove: Annotated[
        bool, Option("--prove", help="Fork failed trials, to find the step that lost each.")
    ] = False,
    per_cause: Annotated[
        int | None, Option(metavar="N", min=1, help="Trials to prove of each cause. [default: 1]")
    ] = None,
    suites: Annotated[
        list[str] | None, flags.suite(help="For --prove, if the run's own has moved.")
    ] = None,
    env: Annotated[
        list[str] | None, flags.env(help="Set a variable for the forks. Repeatable.")
    ] = None,
    trial: Annotated[
        int | None, Option(metavar="N", min=0, help="Only this trial of each task.")
    ] = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Find the step at which each failed trial went wrong, and group the failures by cause."""
    from everyrun import diagnosis
    from everyrun.engine.matrix import single_variables
    from everyrun.report.terminal.diagnosis import diagnosis_screen, showing_diagnosis
    from everyrun.report.terminal.proof import likely_cost

    if budget and budget_tokens:
        raise BadParameter("give --budget or --budget-tokens, not both.")
    if budget_tokens:
        budget = budget_tokens * diagnosis.CHARACTERS_PER_TOKEN
    judged: list[object] = []
    proving: list[diagnosis.ProofProgress] = []

    def on_proving(progress: diagnosis.ProofProgress) -> None:
        print_notice(likely_cost(progress))
        proving.append(progress)

    variables = single_variables(env or ())
    progress = showing_diagnosis(judged if model else None, proving, console(sys.stderr))
    with progress if model or prove else nullcontext():
        result = diagnosis.diagnose(
            source,
            model=model,
            profile=profile,
            budget=budget or diagnosis.DEFAULT_BUDGET,
            all=every,
            labels=labels,
            mask=mask or (),
            compare_full=compare_full,
            trial=trial,
            prove=prove,
            per_cause=per_cause,
            suite=suites or None,
            env=variables or None,
            store=store,
            on_judged=judged.append,
            on_proving=on_proving,
            **given,
        )
    warn(result.warnings, result.skipped)
    if as_json:
        print_json(result.to_json())
    else:
        print_screen(diagnosis_screen(result, store_flag(store)))
    raise Exit(result.exit_status)
