"""`everyrun import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from everyrun.cli import flags


def import_runs(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Files or folders.")],
    require: flags.Require = None,
    interval: flags.IntervalChoice = None,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Read other tools' results and traces, or an export, as a run."""
    from everyrun.cli.output import warn
    from everyrun.cli.playing import print_summary
    from everyrun.engine import import_run

    result, skipped = import_run(paths, store, require=require, interval=interval)
    warn(skipped=skipped)
    print_summary(result, store, as_json)
    gates = {gate.status for gate in result.summary.gates}
    raise Exit(1 if "failed" in gates else 3 if skipped or "incomplete" in gates else 0)
