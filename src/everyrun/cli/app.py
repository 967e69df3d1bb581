"""The table of commands, and the one place where an error becomes a message and a status."""

import functools
import gc
import io
import signal
import sys
import traceback
from typing import Annotated, Any

import typer

from everyrun.cli.commands import (
    authoring,
    demo,
    diagnosis,
    replays,
    results,
    runs,
    site,
    suites,
    watch,
)
from everyrun.cli.flags import Command, StrictCommand
from everyrun.cli.output import print_notice, reserve_standard_output
from everyrun.environ import keep_overrides

COMMANDS: dict[str, Command] = {
    "demo": demo.demo,
    "init": suites.init,
    "check": suites.check,
    "draft": authoring.draft,
    "accept": authoring.accept,
    "run": runs.run,
    "resume": runs.resume,
    "regrade": runs.regrade,
    "replay": replays.replay,
    "fork": replays.fork,
    "list": results.list_runs,
    "show": results.show,
    "serve": suites.serve,
    "import": results.import_runs,
    "export": results.export,
    "profile": diagnosis.profile,
    "diagnose": diagnosis.diagnose,
    "compare": results.compare,
    "judges": watch.judges,
    "watch": watch.watch,
    "report": site.report,
    "view": site.view,
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        from everyrun.records import VERSION

        print(f"everyrun {VERSION}")
        raise typer.Exit


@app.callback()
def _everyrun(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run an AI agent many times on a real database, grade the rows, and report pass^k.

    Start with `everyrun demo`.
    """


def _with_exit_status(command: Command) -> Command:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        from everyrun.records import EveryrunError, InputError, Refused

        try:
            with reserve_standard_output():
                command(**arguments)
        except EveryrunError as error:
            print_notice(f"error: {error}")
            raise typer.Exit(2 if isinstance(error, InputError | Refused) else 3) from None
        except KeyboardInterrupt:
            print_notice("Interrupted.")
            raise typer.Exit(3) from None

    return guarded


for _name, _command in COMMANDS.items():
    _summary = (_command.__doc__ or "").partition("\n")[0]
    app.command(_name, cls=StrictCommand, short_help=_summary)(_with_exit_status(_command))


def main() -> None:
    """The `everyrun` program."""
    keep_overrides()
    gc.set_threshold(20_000)  # At Python's 700, the collector keeps rereading trials in flight.
    # A CI job that is cancelled gets the same tidy end as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="everyrun")
    except Exception:
        print_notice(traceback.format_exc().rstrip())  # Which masks any credential in it.
        sys.exit(1)
    finally:
        gc.freeze()  # Or the exit would spend a tenth of a second looking for garbage.
