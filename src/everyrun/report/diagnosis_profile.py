"""A new profile: as the file that its user edits, and on the screen."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from rich.console import Group
from rich.text import Text

from everyrun.diagnosis import Profile, ProfileResult
from everyrun.report.diagnosis import spending
from everyrun.report.screen import grid, indented
from everyrun.report.words import command, count, one_line


def profile_yaml(made: ProfileResult) -> str:
    return "\n".join(_lines(made)) + "\n"


def _lines(made: ProfileResult) -> Iterator[str]:
    yield f"# Made by `everyrun profile` from {count(made.trials, 'trial')}. Edit it freely."
    yield "# Patterns are regular expressions, and match in any letter case."
    fired = {(each.key, each.rule): each for each in made.rules}
    for key, value in made.profile.model_dump(exclude_none=True).items():
        if about := Profile.model_fields[key].description:
            yield f"\n# {about}"
        if isinstance(value, list) and value:
            yield f"{key}:"
            for rule in value:
                each = fired.get((key, rule))
                note = f"  # {each.fired:,} of {each.total:,} {each.unit}" if each else ""
                yield f"  - {_scalar(rule)}{note}"
        elif isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {_scalar(name)}: {_scalar(ask)}" for name, ask in value.items())
        else:
            yield f"{key}: {_scalar(value)}"


def _scalar(value: Any) -> str:
    """Single quotes where they will do, since a pattern's backslashes then stay as they are."""
    if not isinstance(value, str):
        return json.dumps(value)
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    value = value.encode(errors="replace").decode()
    return yaml.safe_dump(value, default_style='"', width=sys.maxsize).strip()


def profile_screen(made: ProfileResult, path: Path) -> Group:
    table = grid("left", "right", "wrap")
    for each in (each for each in made.rules if each.fired):
        share = f"{each.fired:,} of {each.total:,} {each.unit}"
        table.add_row(Text(each.key, "dim"), Text(share), Text(one_line(each.rule, 70)))
    idle = sum(not each.fired for each in made.rules)
    return Group(
        Text(f"Wrote {one_line(str(path))}, from {count(made.trials, 'trial')}", "bold"),
        Text(),
        indented(table),
        Text(),
        Text(f"{count(idle, 'more rule')} never fired. Making it took {spending(made.usage)}."),
        Text(f"Next: {command('diagnose', made.source, '--profile', path)}", "dim"),
    )
