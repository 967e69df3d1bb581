"""`everyrun init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from everyrun.cli import flags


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
    as_json: flags.AsJson = False,
) -> None:
    """Write a small working suite."""
    from dataclasses import asdict

    from everyrun.authoring import write_starter
    from everyrun.cli.output import print_json, print_screen
    from everyrun.report import printable

    starter = write_starter(folder, from_db, rows=rows)
    if as_json:
        print_json({"folder": str(folder), **asdict(starter)})
        return
    lines = [f"Wrote {', '.join(starter.files)} in {folder}."]
    if rows:
        lines.append("dump.sql holds the database's rows. Check them before you commit it.")
    elif from_db:
        lines.append("No rows were copied (--rows does that). Add some to `setup` or `given`.")
    if starter.suggested:
        lines.append(f"Review `ignore` in suite.yaml: {len(starter.suggested)} suggested.")
    lines.append("\nNext:")
    if starter.backend == "postgres":
        lines.append("  export POSTGRES_URL=postgresql://USER@HOST/postgres  # a server for tests")
    suite = shlex.quote(str(folder))
    lines.append(f"  everyrun check {suite}")
    lines.append(f"  everyrun run {suite} --model MODEL  # or --agent agent.py:agent")
    print_screen(printable("\n".join(lines)))
