"""The table of commands, and the one place where an error becomes a message and a status."""

import functools
import gc
import io
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any

import typer

from everyrun.cli import (
    check,
    compare,
    demo,
    diagnose,
    export,
    import_,
    init,
    judges,
    list_,
    profile,
    regrade,
    report,
    resume,
    run,
    serve,
    show,
    view,
    watch,
)

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "init": init.init,
    "check": check.check,
    "run": run.run,
    "resume": resume.resume,
    "regrade": regrade.regrade,
    "list": list_.list_runs,
    "show": show.show,
    "serve": serve.serve,
    "import": import_.import_runs,
    "export": export.export,
    "profile": profile.profile,
    "diagnose": diagnose.diagnose,
    "compare": compare.compare,
    "judges": judges.judges,
    "watch": watch.watch,
    "report": report.report,
    "view": view.view,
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


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        from everyrun.cli.output import complain, reserve_standard_output
        from everyrun.records import EveryrunError, InputError, Refused

        try:
            with reserve_standard_output():
                command(**arguments)
        except EveryrunError as error:
            complain(f"error: {error}")
            raise typer.Exit(2 if isinstance(error, InputError | Refused) else 3) from None
        except KeyboardInterrupt:
            complain("Interrupted.")
            raise typer.Exit(3) from None

    return guarded


for _name, _command in COMMANDS.items():
    _summary = (_command.__doc__ or "").partition("\n")[0]
    app.command(_name, short_help=_summary)(_with_exit_status(_command))


def main() -> None:
    from everyrun.environ import keep_overrides

    keep_overrides()
    gc.set_threshold(20_000)  # At Python's 700, the collector keeps rereading trials in flight.
    # A CI job that is cancelled gets the same tidy end as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="everyrun")
    except Exception:
        from everyrun.cli.output import complain

        complain(traceback.format_exc().rstrip())  # Which masks any credential in it.
        sys.exit(1)
    finally:
        gc.freeze()  # Or the exit would spend a tenth of a second looking for garbage.
