"""The commands that show results in a browser: `report` and `view`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from everyrun.cli import flags
from everyrun.cli.output import print_json, print_notice, print_report_link

if TYPE_CHECKING:
    from everyrun.engine import Result
    from everyrun.stats import HistoryEntry


def report(
    output: Annotated[Path, flags.output(metavar="DIR", help="The site's folder.")],
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="RUN", help="Ids or exported files, the baseline first. [default: latest]"
        ),
    ] = None,
    history: flags.History = None,
    no_transcripts: Annotated[
        bool,
        Option(
            "--no-transcripts", help="Leave out conversations, logs and rows, for a public site."
        ),
    ] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Write results as a static site, which opens from a file or from any host."""
    from everyrun.engine import load_run
    from everyrun.report.site import write_site

    points = _read_history(history)
    results = [load_run(name, store=store) for name in names or ([] if points else ["latest"])]
    page = write_site(output, results=results, history=points, transcripts=not no_transcripts)
    if as_json:
        runs = list(dict.fromkeys(result.id for result in results))
        print_json({"site": str(page), "runs": runs, "transcripts": not no_transcripts})
    else:
        print_report_link(page.resolve().as_uri())
    if len(distinct := {result.id: result for result in results}) == 2:
        print_notice(_comparison_line(page.resolve().parent, *distinct.values()))


def _comparison_line(site: Path, a: "Result", b: "Result") -> str:
    from everyrun.report.site import compare_page, run_slug
    from everyrun.report.views.comparison import ComparisonView
    from everyrun.stats import compare

    view = ComparisonView(compare(a.summary, b.summary))
    left_out = "".join(f" {heading}." for heading in view.left_out)
    page = site / compare_page(run_slug(a.id), run_slug(b.id))
    return f"{view.verdict}.{left_out}\nCompare them: {page.as_uri()}"


def _read_history(history: Path | None) -> list["HistoryEntry"]:
    if history is None:
        return []
    from everyrun.records import InputError
    from everyrun.watch import read_with_text

    if points := read_with_text(history):
        return points
    problem = "there is no history here. Give the folder that `history` names in watch.yaml."
    raise InputError(problem, str(history))


def view(
    name: Annotated[
        str | None, Argument(metavar="RUN", help="The run to start at. [default: all runs]")
    ] = None,
    port: Annotated[
        int | None,
        Option("--port", metavar="N", min=1, max=65535, help="[default: any that is free]"),
    ] = None,
    history: flags.History = None,
    no_open: Annotated[bool, Option("--no-open", help="Do not start a browser.")] = False,
    store: flags.StoreFolder = None,
) -> None:
    """Browse the store on this machine, and follow a run as it goes."""
    import asyncio
    import threading
    import webbrowser

    from everyrun.processes import run_sync
    from everyrun.report.site import LiveSite, run_page, serve_site
    from everyrun.store import Store, store_folder

    start = ""
    if name is not None:
        with Store(store, create=False) as opened:
            start = run_page(opened.find(name).id)
    _read_history(history)  # A bad --history is an error now, and not on the first page.
    site = LiveSite(store_folder(store), history, _read_history)

    async def serve() -> None:
        async with serve_site(site, port or 0) as url:
            print_notice(f"Serving {store_folder(store)} at {url}{start}\nPress Ctrl-C to stop.")
            if sys.stderr.isatty() and not no_open:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[url + start], daemon=True).start()
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        run_sync(serve())  # On this thread, the server would take a signal for a request's error.
