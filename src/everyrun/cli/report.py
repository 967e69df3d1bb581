"""`everyrun report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from everyrun.cli import flags

if TYPE_CHECKING:
    from everyrun.stats import HistoryEntry


def report(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The site's folder.")],
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="RUN", help="Ids or exported files, the baseline first. [default: latest]"
        ),
    ] = None,
    history: flags.History = None,
    no_transcripts: Annotated[
        bool,
        Option("--no-transcripts", help="Leave out conversations and rows, for a public site."),
    ] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Write results as a static site, which opens from a file or from any host."""
    from everyrun.cli.output import point_to, print_json
    from everyrun.engine import load_run
    from everyrun.report.site import write_site

    points = read_points(history)
    results = [load_run(name, store=store) for name in names or ([] if points else ["latest"])]
    page = write_site(output, results=results, history=points, transcripts=not no_transcripts)
    if as_json:
        runs = list(dict.fromkeys(result.id for result in results))
        print_json({"site": str(page), "runs": runs, "transcripts": not no_transcripts})
    else:
        point_to(page.resolve().as_uri())


def read_points(history: Path | None) -> list["HistoryEntry"]:
    if history is None:
        return []
    from everyrun.records import InputError
    from everyrun.watch import read_with_text

    if points := read_with_text(history):
        return points
    problem = "there is no history here. Give the folder that `history` names in watch.yaml."
    raise InputError(problem, str(history))
