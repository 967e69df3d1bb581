"""The commands for writing and trying a suite: `init`, `check` and `serve`."""

import shlex
import signal
import sys
import threading
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from everyrun.cli import flags
from everyrun.cli.output import console, print_json, print_notice, print_screen, warn


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write the suite.")],
    from_db: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Start from this database's schema: a SQLite file or a PostgreSQL URL. It is "
            "only read.",
        ),
    ] = None,
    rows: Annotated[
        bool, Option("--rows", help="Copy that database's rows into the suite as well.")
    ] = False,
    project: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="The root of that database's Django, Alembic or Prisma project. [default: the "
            "working directory]",
        ),
    ] = None,
    python: Annotated[
        str | None,
        Option(metavar="PATH", help="That project's interpreter or virtual environment."),
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Write a small working suite."""
    from everyrun.authoring import write_starter
    from everyrun.engine import find_python
    from everyrun.report.formatting import printable

    starter = write_starter(folder, from_db, rows=rows, project=project, python=find_python(python))
    warn(starter.warnings)
    if as_json:
        print_json({"folder": str(folder), **asdict(starter)})
        return
    lines = [f"Wrote {', '.join(starter.files)} in {folder}."]
    if rows:
        lines.append("dump.sql holds the database's rows. Check them before you commit it.")
    elif from_db:
        lines.append("No rows were copied (--rows does that). Add some to `setup` or `given`.")
    if starter.project:
        lines.append(f"Read the {starter.project} project's models and migrations.")
    if starter.suggested or starter.uncertain:
        more = f", and {len(starter.uncertain)} more as comments" if starter.uncertain else ""
        lines.append(f"Review `ignore` in suite.yaml: {len(starter.suggested)} suggested{more}.")
    lines.append("\nNext:")
    if starter.backend == "postgres":
        lines.append("  export POSTGRES_URL=postgresql://USER@HOST/postgres  # a server for tests")
    suite = shlex.join([str(folder), *(["--python", python] if python else [])])
    lines.append(f"  everyrun check {suite}")
    lines.append(f"  everyrun run {suite} --model MODEL  # or --agent agent.py:agent")
    print_screen(printable("\n".join(lines)))


@flags.run_options("tasks", "tags", "sample", "seed", "jobs", "python", "isolate")
def check(
    suites: flags.Suites,
    given: flags.Given,
    no_mutants: Annotated[
        bool, Option("--no-mutants", help="Skip the mutants, which take most of the time.")
    ] = False,
    store: Annotated[str | None, Option("--store", hidden=True)] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Test a suite with no model: solutions must pass, and wrong agents fail."""
    from everyrun.checking import SuiteCheck, check_suites
    from everyrun.engine import load_suites, new_options
    from everyrun.processes import run_sync
    from everyrun.report.terminal.check import check_screen, showing_check

    del store  # Nothing is stored, but a script can pass one --store to every command.
    options = new_options(given)
    loaded = load_suites(suites, options.python, options.isolate)
    report = SuiteCheck(with_mutants=not no_mutants)
    with showing_check(report, console(sys.stderr)):
        run_sync(check_suites(loaded, options, report))
    if as_json:
        print_json(report.to_json())
    else:
        print_screen(check_screen(report))
    warn(report.warnings)
    raise Exit(0 if report.passed else 1)


@flags.run_options("python", "isolate")
def serve(
    suite: Annotated[str, Argument(metavar="SUITE", help="A folder, or a bundled name.")],
    task: Annotated[str, Option("--task", metavar="ID", help="The task whose sandbox to open.")],
    given: flags.Given,
    as_json: flags.AsJson = False,
) -> None:
    """Open one task's sandbox to any MCP client. Ctrl-C grades it."""
    from everyrun.engine import load_suites, new_options, serve_task
    from everyrun.processes import run_sync
    from everyrun.records import Run, RunOptions
    from everyrun.report.terminal.trial import trial_screen
    from everyrun.traces import trial_json

    done = threading.Event()

    def announce(served: Any, values: Mapping[str, str]) -> None:
        print_notice(f"Request:  {served.request}\nMCP:      {values['mcp_url']}")
        print_notice(f"Database: {values.get('db_url', 'none')}\nPress Ctrl-C to grade it.")

    options = new_options(given)
    (loaded,) = load_suites([suite], options.python, options.isolate)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: done.set())
    trial = run_sync(serve_task(loaded, task, announce, done))
    if as_json:
        print_json(trial_json(trial))
    else:
        print_screen(trial_screen(Run(options=RunOptions(agent="an MCP client")), trial))
    raise Exit(3 if trial.outcome == "errored" else 0)
