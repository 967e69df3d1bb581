"""`everyrun export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from everyrun.cli import flags


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    junit = "junit"
    markdown = "markdown"


def export(
    name: flags.RunName = "latest",
    kind: Annotated[Format, Option("--format", help="`import` reads jsonl back.")] = Format.jsonl,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="[default: standard output]")
    ] = None,
    store: flags.StoreFolder = None,
) -> None:
    """Write a run as JSON Lines, CSV, JUnit XML or Markdown."""
    from everyrun.cli.output import print_bytes
    from everyrun.engine import load_run
    from everyrun.files import write_file
    from everyrun.report.exports import EXPORTS

    chunks = EXPORTS[kind](load_run(name, store=store))
    if output:
        write_file(output, chunks)
    else:
        print_bytes(chunks)
