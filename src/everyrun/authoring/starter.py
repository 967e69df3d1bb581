"""Writes a new suite's files, and never over one that exists."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

from everyrun.authoring.database import DatabaseInfo, inspect_database
from everyrun.authoring.ignores import IgnoreSuggestion, is_bookkeeping, suggest_ignored
from everyrun.authoring.project import Project, read_project
from everyrun.files import write_file
from everyrun.processes import Command
from everyrun.records import InputError
from everyrun.suites.schemas import shipped_schemas

_HERE = Path(__file__).parent
_SERVERS = {
    "sqlite": "  type: sqlite",
    "postgres": (
        "  type: postgres\n"
        "  # A server for tests, and a role with CREATEDB. Each trial gets a new database there.\n"
        "  url: ${POSTGRES_URL}"
    ),
}


@dataclass(frozen=True, slots=True)
class StarterSuite:
    """What `write_starter` wrote."""

    files: list[str]
    backend: str = "sqlite"
    suggested: list[str] = field(default_factory=list)
    """The entries of `ignore`."""
    uncertain: list[str] = field(default_factory=list)
    """Further entries, which are written as comments."""
    project: str | None = None
    """The kind of project that was read, such as "Django"."""
    warnings: list[str] = field(default_factory=list)


def write_starter(
    folder: Path,
    from_db: str | None = None,
    *,
    rows: bool = False,
    project: Path | None = None,
    python: str | None = None,
) -> StarterSuite:
    """Write a suite that passes `check`. Raises InputError, and writes nothing, if one is there.

    `project` is the root of the database's application, and `python` its interpreter.
    """
    if from_db is not None:
        found = inspect_database(from_db, rows)
        application, warnings = _find_project(found, folder, project, python or sys.executable)
        files, starter = _from_database(found, application, folder, rows)
        starter.warnings.extend(warnings)
    elif rows or project or python:
        flag = "--rows" if rows else "--project" if project else "--python"
        raise InputError("there is no database to start from. Add --from-db.", flag)
    else:
        files = {path.name: path.read_bytes() for path in sorted((_HERE / "blank").glob("*.*"))}
        starter = StarterSuite(list(files))
    if taken := [name for name in (*files, "suite.yml") if os.path.lexists(folder / name)]:
        raise InputError(
            f"it already has {', '.join(taken)}. Nothing was written: name a new folder.",
            str(folder),
        )
    schemas = {f".schemas/{path.name}": path.read_bytes() for path in shipped_schemas()}
    for name, content in (schemas | files).items():
        write_file(folder / name, [content])
    return starter


def _find_project(
    found: DatabaseInfo, suite: Path, named: Path | None, python: str
) -> tuple[Project | None, list[str]]:
    """The database's project, or else a warning for each project that could not be used.

    Unless it is named, it is looked for from the suite's folder up to the working directory.
    """
    here, suite = Path.cwd(), suite.resolve()
    nearby = [each for each in (suite, *suite.parents) if here in each.parents]
    warnings = []
    for root in [named.resolve()] if named else [*nearby, here]:
        try:
            if project := read_project(root, found.type, python):
                if _is_database_of(project, found):
                    return project, []
                raise InputError("this database has none of the project's tables.", str(root))
            if named:
                raise InputError("it has no manage.py, alembic.ini or Prisma schema.", str(named))
        except InputError as error:
            if named:
                raise
            warnings.append(f"{error} The suite was written without its models and migrations.")
    return None, warnings


def _is_database_of(project: Project, found: DatabaseInfo) -> bool:
    own = (name for name, table in found.schema.items() if not is_bookkeeping(table))
    return any(name in project.tables or project.creates(name) for name in own)


def _why_not_migrate(project: Project, found: DatabaseInfo) -> str | None:
    """Why the project's migration command must not build the template, if so."""
    if not project.follows_suite:
        return (
            f"The {project.kind} project does not take its database's address from DATABASE_URL "
            "alone, so its migrations or an agent that uses it could write to your own database. "
            "Make it read that variable before you run such an agent."
        )
    if missing := [n for n in found.schema if n in project.tables and not project.creates(n)]:
        return f"No migration creates the table {missing[0]}, so `setup` does not run them."
    return None


def _from_database(
    found: DatabaseInfo, project: Project | None, folder: Path, rows: bool
) -> tuple[dict[str, bytes], StarterSuite]:
    script = "dump.sql" if rows else "schema.sql"
    files, setup, warnings = {script: found.script}, f" [{script}]", []
    if project and (reason := _why_not_migrate(project, found)):
        warnings.append(reason)
    elif project and not rows:
        files, setup = {}, _setup_command(project.migrate, folder)
        if left_out := [name for name in found.schema if not project.creates(name)]:
            warnings.append(
                f"No migration creates these, so they are left out: {', '.join(left_out)}."
            )
        found = replace(found, schema={n: t for n, t in found.schema.items() if n not in left_out})

    ignores = list(suggest_ignored(found, project))
    table = min(found.schema.values(), key=is_bookkeeping)
    question = f"How many rows does the table {table.name} have?"
    values = {
        "env": f"\nenv:{_mapping(project.env, '  ')}" if project and project.env else "",
        "server": _SERVERS[found.type],
        "setup": setup,
        "ignore": _ignore_list(ignores),
        "driver": "sqlite3" if found.type == "sqlite" else "psycopg",
        "tables": "\n".join(f"    {name!r}: {found.sql_names[name]!r}," for name in found.schema),
        "request": json.dumps(question, ensure_ascii=False),
        "table": _yaml(table.name),
        "columns": ", ".join(f"{_yaml(name)}: ..." for name in table.columns),
    }
    for path in sorted((_HERE / "from_db").glob("*.txt")):
        files[path.stem] = Template(path.read_text(encoding="utf-8")).substitute(values).encode()
    suggested = [each.pattern for each in ignores if each.certain]
    uncertain = [each.pattern for each in ignores if not each.certain]
    kind = project.kind if project else None
    return files, StarterSuite(list(files), found.type, suggested, uncertain, kind, warnings)


def _setup_command(migrate: Command, suite: Path) -> str:
    text = f"\n    - command: [{', '.join(map(_yaml, migrate.argv))}]"
    if (cwd := os.path.relpath(migrate.folder, suite.resolve())) != ".":
        text += f"\n      cwd: {_yaml(cwd)}"
    return f"{text}\n      env:{_mapping(migrate.env, ' ' * 8)}" if migrate.env else text


def _ignore_list(ignores: list[IgnoreSuggestion]) -> str:
    lines = (
        f"\n    {'' if each.certain else '# '}- {_yaml(each.pattern)}  # {each.reason}"
        for each in sorted(ignores, key=lambda each: not each.certain)
    )
    return ("" if any(each.certain for each in ignores) else " []") + "".join(lines)


def _mapping(values: Mapping[str, str], indent: str) -> str:
    return "".join(f"\n{indent}{_yaml(name)}: {_yaml(text)}" for name, text in values.items())


def _yaml(name: str) -> str:
    plain = re.fullmatch(r"(?!(true|false|null)$)-*[a-z_][\w.-]*", name, re.IGNORECASE)
    return name if plain else json.dumps(name, ensure_ascii=False)
