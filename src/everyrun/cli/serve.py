"""`everyrun serve`."""

import signal
import threading
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Exit, Option

from everyrun.cli import flags


def serve(
    suite: Annotated[str, Argument(metavar="SUITE", help="A folder, or a bundled name.")],
    task: Annotated[str, Option("--task", metavar="ID", help="The task whose sandbox to open.")],
    python: flags.Python = None,
    isolate: flags.Isolate = False,
    as_json: flags.AsJson = False,
) -> None:
    """Open one task's sandbox to any MCP client. Ctrl-C grades it."""
    from everyrun.cli.output import complain, print_json, print_screen
    from everyrun.engine import find_python, load_suites, serve_task
    from everyrun.processes import run_sync
    from everyrun.records import Run, RunOptions
    from everyrun.report.terminal.trial import trial_screen
    from everyrun.traces import trial_json

    done = threading.Event()

    def announce(served: Any, values: Mapping[str, str]) -> None:
        complain(f"Request:  {served.request}\nMCP:      {values['mcp_url']}")
        complain(f"Database: {values.get('db_url', 'none')}\nPress Ctrl-C to grade it.")

    (loaded,) = load_suites([suite], find_python(python), isolate)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: done.set())
    trial = run_sync(serve_task(loaded, task, announce, done))
    if as_json:
        print_json(trial_json(trial))
    else:
        print_screen(trial_screen(Run(options=RunOptions(agent="an MCP client")), trial))
    raise Exit(3 if trial.outcome == "errored" else 0)
