"""`everyrun list`."""

from typing import Annotated

from typer import Option

from everyrun.cli import flags


def list_runs(
    limit: Annotated[int, Option(metavar="N", min=1, help="How many to list.")] = 50,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """List the stored runs, newest first."""
    from everyrun.cli.output import complain, print_json, print_screen
    from everyrun.engine import stored_runs
    from everyrun.report.terminal.run import run_list

    results = stored_runs(store)
    summaries = [result.summary for result in results[:limit]]
    if as_json:
        print_json({"runs": [summary.to_json() for summary in summaries]})
    elif summaries:
        print_screen(run_list(summaries))
    else:
        complain("There are no runs yet. Try `everyrun demo`.")
    if results[limit:]:
        complain(f"Older runs that are not listed: {len(results) - limit}. Raise --limit.")
