"""Reads a user's Django, Alembic or Prisma project, for its migration command and its models."""

import json
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from everyrun.credentials import is_secret_name
from everyrun.environ import UNUSABLE, original_environment
from everyrun.files import read_text
from everyrun.processes import Command, Variables, run_child, unusable
from everyrun.records import InputError

ColumnSource = Literal["clock", "clock_default", "random"]
"""What an ORM fills in: always the present time, that time unless given another, or a random id."""

_PROBE = Path(__file__).with_name("probe.py")
_PYTHON_PROJECTS = {
    "manage.py": ("Django", ("python", "manage.py", "migrate", "--skip-checks")),
    "alembic.ini": ("Alembic", ("python", "-m", "alembic", "upgrade", "heads")),
    "migrations/alembic.ini": ("Alembic", ("python", "-m", "flask", "db", "upgrade", "heads")),
}

_STRING = r'"(?:\\.|[^"\\\n])*"'
_PRISMA_SOURCES: dict[ColumnSource, str] = {
    "clock": r"@updatedAt\b",
    "clock_default": r"@default\(\s*now\(\)",
    "random": r"@default\(\s*(uuid|cuid|ulid|nanoid)\(",
}
_PRISMA_VARIABLE = re.compile(r"""(?:env\(["']|process\.env(?:\.|\[["']))(\w+)""")
_PRISMA_URL = re.compile(rf"""{_PRISMA_VARIABLE.pattern}["')\]! ]*($|}}|\?\?|\|\||as )""")
"""A variable as it is, or with a fallback."""


@dataclass(frozen=True, slots=True)
class Project:
    """The application that a database belongs to."""

    kind: str
    migrate: Command
    tables: Mapping[str, Mapping[str, ColumnSource | None]]
    """Its models' tables and columns."""
    migrated: frozenset[str]
    """The names of Django's migrated tables, or else all the words of the migration files."""
    env: Mapping[str, str] = field(default_factory=dict)
    """For the suite's `env`."""
    follows_suite: bool = True
    """Whether it is sure to connect to the database that a suite gives it, and to no other."""

    def creates(self, table: str) -> bool:
        """Whether `migrate` creates the table."""
        return self.migrated.issuperset(re.findall(r"\w+", table))


def read_project(folder: Path, backend: str, python: str) -> Project | None:
    """The project whose root this is, if any. Raises InputError if it cannot be loaded."""
    for marker, (kind, argv) in _PYTHON_PROJECTS.items():
        if (folder / marker).is_file():
            variables = Variables(backend, python=python)
            variables.read_env_files([folder])
            return _python_project(kind, Command(argv, folder, python=python, variables=variables))
    return _prisma_project(folder, backend)


def _python_project(kind: str, migrate: Command) -> Project:
    # Each variable names a database of its own, which shows the ones that the project reads.
    overrides = migrate.variables.overrides({})
    addresses = {name: text for name, text in overrides.items() if text and UNUSABLE in text}
    marked = {n: text.replace(UNUSABLE, f"{UNUSABLE}-{n}-") for n, text in addresses.items()}
    found, secrets = _probe(migrate, marked)
    read = [name for name in addresses if f"-{name}-" in str(found["databases"])]
    env = {name: _with_placeholders(addresses[name]) for name in read if name != "DATABASE_URL"}
    # A variable that `env` cannot set is replaced only if it happens to be set for a run too.
    follows = all(UNUSABLE in each for each in found["databases"]) and UNUSABLE not in str(env)
    if kind == "Django":
        migrated = frozenset([*found["migrated"], "django_migrations"])
    else:
        migrated = _words_in(migrate.folder, "versions/*.py") | {"alembic_version"}
    env = found.get("env", {}) | (env if follows else {})
    return Project(kind, replace(migrate, env=secrets), found["tables"], migrated, env, follows)


def _with_placeholders(address: str) -> str:
    """An unusable address as a value for `env`, as far as its form allows."""
    for name, text in [*unusable.sqlite_values().items(), *unusable.postgres_values().items()]:
        address = address.replace(text, f"{{{name}}}")
    return address


def _probe(migrate: Command, addresses: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """What probe.py reports, and the `env` that gives the command the keys it cannot load without.

    The project gets the environment of a setup command, which has only the keys that it names.
    """
    secrets: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "project.json"
        argv = [migrate.python, "-B", "-P", str(_PROBE), str(report), *migrate.argv[1:]]
        while True:
            env = replace(migrate, env=secrets).environment({}) | dict(addresses)
            status, output = run_child(argv, env, migrate.folder)
            if report.exists():
                return json.loads(report.read_bytes()), secrets
            named = set(re.findall(r"\w+", output.upper())) & original_environment().keys()
            if not (missing := sorted(filter(is_secret_name, named - env.keys()))):
                break
            secrets |= {name: f"${{{name}}}" for name in missing}
    errors = re.findall(r"^[\w.]+: .*", output, re.MULTILINE)
    cause = errors[-1] if errors else f"it ended with status {status}"
    fix = " Name its environment with --python." if "No module named" in cause else ""
    problem = f"the project cannot be loaded: {cause.rstrip('.')}.{fix}"
    raise InputError(problem, str(migrate.folder))


def _words_in(folder: Path, pattern: str) -> frozenset[str]:
    """The words of the migration files, which are at most three folders down."""
    paths = (path for depth in range(4) for path in folder.glob("*/" * depth + pattern))
    return frozenset(word for path in paths for word in re.findall(r"\w+", read_text(path)))


def _prisma_project(folder: Path, backend: str) -> Project | None:
    config = _code(folder.glob("prisma.config.*"))
    named = re.search(r"""\bschema\s*:\s*["'](.+?)["']""", config)
    place = folder / (named[1] if named else "prisma")
    files = [place] if place.is_file() else [*place.rglob("*.prisma"), *folder.glob("*.prisma")]
    if not (schema := _code(files)):
        return None
    source = "".join(re.findall(r"^\s*datasource\s[^}]*", schema, re.MULTILINE))
    urls = re.findall(r"\b(?:url|directUrl)\s*[:=]\s*([^,\n]*)", f"{source}\n{config}")
    address = "file:{db_path}" if backend == "sqlite" else "{db_url}"
    env = {name: address for url in urls for name in _PRISMA_VARIABLE.findall(url)}
    follows = bool(urls) and all(map(_PRISMA_URL.match, urls))
    migrate = Command(("npx", "--no-install", "prisma", "migrate", "deploy"), folder)
    migrated = _words_in(folder, "*/migration.sql") | {"_prisma_migrations"}
    models = re.findall(r"^\s*model\s+(\w+)\s*\{(.*?)^\s*\}", schema, re.MULTILINE | re.DOTALL)
    tables = dict(_prisma_table(name, body) for name, body in models)
    return Project("Prisma", migrate, tables, migrated, env, follows)


def _code(paths: Iterable[Path]) -> str:
    """The text of Prisma or TypeScript files, without their comments."""
    text = "\n".join(read_text(path) for path in sorted(paths))
    return re.sub(rf"({_STRING}|'[^'\n]*')|//[^\n]*|/\*.*?\*/", r"\1", text, flags=re.DOTALL)


def _prisma_table(model: str, body: str) -> tuple[str, dict[str, ColumnSource | None]]:
    def argument(attribute: str, text: str, default: str) -> str:
        found = re.search(rf'(?<!@){attribute}\(\s*(?:name:\s*)?"(.*?)"', text)
        return found[1] if found else default

    columns = {}
    for name, rest in re.findall(r"^[ \t]*(\w+)[ \t]+(.*)", body, re.MULTILINE):
        attributes = re.sub(_STRING, "", rest)
        sources = (source for source, p in _PRISMA_SOURCES.items() if re.search(p, attributes))
        columns[argument("@map", rest, name)] = next(sources, None)
    table = f"{argument('@@schema', body, 'public')}.{argument('@@map', body, model)}"
    return table.removeprefix("public."), columns
