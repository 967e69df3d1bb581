"""Results go to standard output, and everything else to standard error.

`--help` imports this module, so Rich and the rest of everyrun are imported where they are used.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_LOG_WIDTH = 120
_results: list[TextIO] = []


class _Masked:
    """A stream that masks the credentials in what users' code prints and logs."""

    def __init__(self, stream: TextIO) -> None:
        from everyrun import credentials

        self._stream, self._credentials = stream, credentials

    def write(self, text: str) -> int:
        self._credentials.known_secrets()  # That code may have loaded more variables.
        self._stream.write(self._credentials.redact(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def reserve_standard_output() -> Iterator[None]:
    """Sends whatever users' tools and agents print to standard error, so that --json stays JSON."""
    errors = cast(TextIO, _Masked(sys.stderr))
    with _own_descriptor(sys.stdout) as results, redirect_stdout(errors), redirect_stderr(errors):
        _results.append(results)
        try:
            yield
        finally:
            _results.pop()


@contextmanager
def _own_descriptor(stdout: TextIO) -> Iterator[TextIO]:
    """A private copy of standard output. Descriptor 1, which children use, goes to stderr."""
    if stdout is not sys.__stdout__:
        yield stdout
        return
    stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding=stdout.encoding, errors=stdout.errors) as results:
        os.dup2(2, 1)
        yield results


def console(file: TextIO) -> "Console":
    from rich.console import Console

    width = None if file.isatty() or "COLUMNS" in os.environ else _LOG_WIDTH
    return Console(file=file, width=width, markup=False, highlight=False, emoji=False)


def print_screen(screen: "RenderableType") -> None:
    out = console(_results[-1])
    with out.capture() as captured:
        out.print(screen, crop=False)
    with _writing(_results[-1]) as results:
        results.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def print_json(document: Any) -> None:
    from everyrun.store import without_secrets

    with _writing(_results[-1]) as results:
        print(json.dumps(without_secrets(document), indent=2), file=results)


def print_report_link(url: str) -> None:
    from rich.console import Group
    from rich.text import Text

    line = Text.assemble("Open the report: ", (url, "cyan"), overflow="ignore", no_wrap=True)
    print_screen(Group(line))  # Rich would wrap a bare Text all the same, and break the link.


def print_bytes(chunks: Iterable[bytes]) -> None:
    with _writing(_results[-1]) as results:
        results.buffer.writelines(chunks)


@contextmanager
def _writing(stream: TextIO) -> Iterator[TextIO]:
    """Flush afterwards. A reader that has closed the pipe, such as `head`, is no error."""
    try:
        yield stream
        stream.flush()
    except BrokenPipeError:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def print_notice(message: str) -> None:
    """Print an error, a warning or a hint to standard error, with its credentials masked."""
    from everyrun.credentials import known_secrets
    from everyrun.report.formatting import printable

    known_secrets()  # Users' code may have loaded more variables.
    with _writing(sys.stderr) as errors:
        print(printable(message), file=errors)


def warn(warnings: Iterable[str] = (), skipped: Iterable[str] = ()) -> None:
    """Print warnings. `skipped` says what was wrong with each record that could not be read."""
    for problem in skipped:
        print_notice(f"skipped: {problem}")
    for warning in warnings:
        print_notice(f"warning: {warning}")


def store_flag(store: Path | None) -> list[str]:
    """What a suggested command needs to find the same store."""
    return ["--store", str(store)] if store else []
