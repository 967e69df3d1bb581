"""`everyrun check`."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from everyrun.cli import flags


def check(
    suites: Annotated[
        list[str],
        Argument(metavar="SUITE", help="A folder, a bundled name, or a benchmark's checkout."),
    ],
    task: flags.Tasks = None,
    jobs: flags.Jobs = None,
    python: flags.Python = None,
    isolate: flags.Isolate = False,
    no_mutants: Annotated[
        bool, Option("--no-mutants", help="Skip the mutants, which take most of the time.")
    ] = False,
    store: Annotated[str | None, Option("--store", hidden=True)] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Test a suite with no model: solutions must pass, and wrong agents fail."""
    from everyrun.checking import SuiteCheck, check_suites
    from everyrun.cli.output import console, print_json, print_screen, warn
    from everyrun.engine import find_python, load_suites
    from everyrun.processes import run_sync
    from everyrun.records import RunOptions
    from everyrun.report.terminal.check import check_screen, showing_check

    del store  # Nothing is stored, but a script can pass one --store to every command.
    loaded = load_suites(suites, find_python(python), isolate)
    report = SuiteCheck(with_mutants=not no_mutants)
    with showing_check(report, console(sys.stderr)):
        run_sync(check_suites(loaded, RunOptions().but(tasks=task, jobs=jobs), report))
    if as_json:
        print_json(report.to_json())
    else:
        print_screen(check_screen(report))
    warn(report.warnings)
    raise Exit(0 if report.passed else 1)
