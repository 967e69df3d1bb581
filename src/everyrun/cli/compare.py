"""`everyrun compare`."""

from typing import Annotated

from typer import Argument, Exit, Option

from everyrun.cli import flags


def compare(
    before: Annotated[
        str, Argument(metavar="A", help="The baseline: an id, an exported file, or `latest`.")
    ],
    after: Annotated[str, Argument(metavar="B", help="The run to judge against it.")],
    fail_on_regression: Annotated[
        bool,
        Option("--fail-on-regression", help="Exit 1 if B is worse than A by more than noise."),
    ] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Say whether one run is better or worse than another, and on which tasks."""
    from everyrun import stats
    from everyrun.cli.output import print_json, print_screen, warn
    from everyrun.engine import load_run
    from everyrun.records import InputError
    from everyrun.report.formatting import suite_names
    from everyrun.report.terminal.comparison import comparison_screen

    a, b = (load_run(name, store=store).summary for name in (before, after))
    comparison = stats.compare(a, b)
    if not comparison.tasks:
        raise InputError(
            f"{before} ({suite_names(a.run)}) and {after} ({suite_names(b.run)}) "
            "have no unchanged task that both graded. Compare two runs of one suite."
        )
    if as_json:
        print_json(comparison.to_json())
    else:
        print_screen(comparison_screen(comparison))
    warn(comparison.warnings)
    if fail_on_regression and comparison.verdict == "worse":
        raise Exit(1)
    if fail_on_regression and (
        comparison.verdict == "incomplete" or not (a.complete and b.complete)
    ):
        raise Exit(3)  # The trials that are missing or uncertain could be the regression.
