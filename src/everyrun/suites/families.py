"""Turns a task with `for_each` into its members, and draws a sample of them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from everyrun.files import Document, find_files, plain_value, read_csv, stable_hash, validate
from everyrun.records import InputError, Row, Task, did_you_mean, from_cell
from everyrun.sandbox import Environment
from everyrun.suites.forms import FamilyForm

MAX_MEMBERS = 50_000

_MERGED = ("expect", "user")
"""A member's own value of these replaces only the keys that it has."""
_ALL_ALIKE = "no `{{ }}` uses a column of `for_each`, so every member would be the same task."
_CSV_FILE = re.compile(r"(?i)(?!\s*(select|with)\s)[^\n]*\.[ct]sv")
_NUMBER_WITH_COMMA = re.compile(r"-?(\d[\d.]*,\d\d?|\d{1,3}(,\d{3})+(\.\d+)?)")


@dataclass(frozen=True, slots=True, kw_only=True)
class Member(Document):
    """One member of a family, as the document of an ordinary task, with the family's lines."""

    family: str
    name: str
    wordings: list[str]
    """Its requests, before their templates were filled in."""
    source: Document
    location: Sequence[Any]
    """Of the family's task, in `source`."""

    def where(self, *location: Any) -> str:
        own = (self.source.at(*self.location).get("members") or {}).get(self.name) or {}
        part = own.get(location[0]) if location else None
        is_merged = isinstance(part, dict) and location[0] in _MERGED and location[1:]
        is_own = location[1] in part if part and is_merged else part is not None
        inside = ("members", self.name) if is_own else ()
        return self.source.where(*self.location, *inside, *location)


def read_members(
    document: Document,
    at: Sequence[Any],
    folder: Path,
    environment: Environment,
    files: list[Path],
) -> Iterator[Member]:
    """The members of the task at that path. A CSV file is added to `files`. Raises InputError."""
    from everyrun.suites.templates import TaskTemplate, as_text, has_template

    written, where = document.at(*at), document.where(*at, "for_each")
    form = validate(FamilyForm, document, *at, label=f'task "{written.get("id", "")}"')
    assert form.for_each is not None
    template = TaskTemplate(document, at, environment.variables.kind)
    if isinstance(form.for_each, list):
        rows = [(where, row if isinstance(row, dict) else {"item": row}) for row in form.for_each]
    elif _CSV_FILE.fullmatch(form.for_each):
        if not template.variables:
            raise InputError(_ALL_ALIKE, where)
        files += (paths := find_files(folder, form.for_each, where))
        found = (row for path in paths for row in _csv_rows(path, list(template.variables)))
        rows = list(islice(found, MAX_MEMBERS + 1))
    else:
        given = {} if has_template(written.get("given")) else _given(document, at)
        rows = [(where, row) for row in _query_rows(form.for_each, given, environment, where)]
    if not rows:
        raise InputError(f'`for_each` gives no row, so "{form.id}" would test nothing.', where)
    if len(rows) > MAX_MEMBERS:
        problem = f"`for_each` gives over {MAX_MEMBERS:,} rows, which is the limit. Narrow it."
        raise InputError(problem, where)
    columns = {name for _, row in rows for name in row if name}
    for name in template.variables.keys() - columns:
        hint = did_you_mean(name, sorted(columns))
        raise InputError(f'`for_each` has no column "{name}".{hint}', template.variables[name])
    if not template.variables and not form.members:
        raise InputError(_ALL_ALIKE, where)

    members: dict[str, tuple[str, Row]] = {}
    for place, row in rows:
        first = next(iter(row.values()), None)
        name = "" if first is None else as_text(first).strip()
        if not name or name in members:
            problem = f'"{name}" is in it twice' if name else "it is empty in one row"
            fix = "Put a unique one first."
            raise InputError(f"the first column names each member, and {problem}. {fix}", place)
        members[name] = place, row
    for name in form.members.keys() - members.keys():
        raise InputError(
            f'"{form.id}" has no member "{name}". Correct the name, or remove the entry.',
            document.where(*at, "members", name),
        )
    for name, (place, row) in members.items():
        label = f'"{form.id}:{name}"' + f", from {place}" * (place != where)
        own = form.members.get(name, {})
        requests = own.get("request", written.get("request"))
        yield Member(
            document.path,
            _overridden(template.fill(row, label), own) | {"id": f"{form.id}:{name}"},
            family=form.id,
            name=name,
            wordings=list(map(str, requests)) if isinstance(requests, list) else [],
            source=document,
            location=at,
        )


def _overridden(task: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A member's own keys replace the family's, and null removes one."""
    merged = dict(task)
    for key, value in own.items():
        if value is None:
            merged.pop(key, None)
        elif key in _MERGED and isinstance(value, dict) and isinstance(task.get(key), dict):
            merged[key] = _overridden(task[key], value)
        else:
            merged[key] = value
    return merged


def _given(document: Document, at: Sequence[Any]) -> dict[str, list[Row]]:
    """The task's `given`. One of the wrong shape is refused with the first member."""
    given = document.at(*at).get("given")
    tables = given.items() if isinstance(given, dict) else ()
    listed = {name: rows if isinstance(rows, list) else [rows] for name, rows in tables}
    return {name: [row for row in rows if isinstance(row, dict)] for name, rows in listed.items()}


def _query_rows(
    query: str, given: dict[str, list[Row]], environment: Environment, where: str
) -> list[Row]:
    names, rows = environment.query_start_state(query, given, MAX_MEMBERS + 1, where)
    for name in names:
        if not name.isidentifier() or names.count(name) > 1:
            raise InputError(f'give the column "{name}" a name of its own, with AS.', where)
    return [dict(zip(names, map(_from_query, row), strict=True)) for row in rows]


def _from_query(cell: Any) -> Any:
    """A decimal becomes a float where that keeps its digits, so that it mixes with 0.5 or 1.19."""
    value = from_cell(cell)
    if not isinstance(value, Decimal):
        return value
    fits = value.is_finite() and Decimal(repr(float(value))) == value
    return plain_value(f"{value:f}") if fits else value


def _csv_rows(path: Path, used: Sequence[str]) -> Iterator[tuple[str, Row]]:
    for row in read_csv(path, used, others=True):
        values: Row = {"": row.first}  # It names the member, also if no template uses it.
        for name, cell in row.cells.items():
            if _NUMBER_WITH_COMMA.fullmatch(text := cell.strip()):
                problem = f'{name} is "{text}". Write a number with no comma, as in 1250.50.'
                raise InputError(problem, row.where)
            values[name] = text if text.lower() in ("null", "~") else plain_value(text)
        yield row.where, values


def sample_members(tasks: Sequence[Task], most: int | None, seed: int) -> list[Task]:
    """The tasks in order, with at most that many of each family.

    A member's chance depends only on the seed and its id, so a larger sample holds a smaller one.
    """
    families: dict[str, list[str]] = defaultdict(list)
    for task in tasks:
        if task.family and most:
            families[task.family].append(task.id)

    def rank(name: str) -> str:
        return stable_hash((seed, name))

    left_out = {name for ids in families.values() for name in sorted(ids, key=rank)[most:]}
    return [task for task in tasks if task.id not in left_out]
