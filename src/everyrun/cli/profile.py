"""`everyrun profile`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from everyrun.cli import flags


def profile(
    source: flags.SourceName,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The YAML to write.")],
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Suggests more rules, in one call.")
    ] = None,
    mask: flags.Mask = None,
    force: Annotated[bool, Option("--force", help="Replace FILE, with any edits in it.")] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Learn from representative runs what failure looks like in a domain, for `diagnose`."""
    from everyrun.cli.output import print_json, print_screen, warn
    from everyrun.diagnosis import make_profile
    from everyrun.files import write_file
    from everyrun.records import InputError
    from everyrun.report.terminal.diagnosis import profile_screen, profile_yaml

    if output.is_file() and output.stat().st_size and not force:
        raise InputError("this file exists. Add --force to replace it.", str(output))
    made = make_profile(source, model=model, mask=mask or (), store=store)
    write_file(output, [profile_yaml(made).encode()])
    warn(made.warnings, made.skipped)
    if as_json:
        print_json(made.to_json())
    else:
        print_screen(profile_screen(made, output))
    raise Exit(3 if made.skipped else 0)
