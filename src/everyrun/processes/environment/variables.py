"""The variables that users' code finds: a trial's copy or an unusable address, never their own."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from everyrun.environ import UNUSABLE, original_environment, overriding
from everyrun.processes.environment import unusable
from everyrun.processes.environment.env_files import (
    find_env_files,
    masking_env_files,
    read_env_file,
)
from everyrun.processes.environment.placeholders import expand, exported, placeholders
from everyrun.records import InputError

_URLS = {
    "postgres": re.compile(
        r"\b(postgres(?:ql)?|postgis|pgsql|psql|asyncpg|psycopg2?|timescale(?:db)?)(\+\w+)?://[^\s\"']*",
        re.I,
    ),
    "sqlite": re.compile(  # Not the /opt/sqlite:/usr/lib of a search path.
        r"(?:^|(?<=jdbc:)|(?<![\w/.-])(?=[\w+]+://))(sqlite3?|spatialite)(\+\w+)?:[^\"']+", re.I
    ),
}
_KEYWORDS = re.compile(
    r"(^|[\s;:])dbname\s*=|^(?=(.*;)?\s*(host\s*=|port\s*=\s*5432))(?=(.*;)?\s*database\s*=)"
    r"|^service=\S+$|^(?=(.* )?host=)(?=(.* )?user=)(?!.*;)",
    re.I,
)
_SQLITE_FILE = re.compile(r"(file:)?((?!\w+://)[^?\n]*\.(?:db3?|sqlite3?))(\?.*)?", re.I)
_PATH_INSIDE = re.compile(r"""(?<=[="'])[^\s="';,]+\.(?:db3?|sqlite3?)(?=[\s"';,]|$)""", re.I)
_SQLITE_HEADER = b"SQLite format 3\0"
_ABOUT_A_DATABASE = re.compile(r"(^|_)(DB|DATABASE|SQLITE3?)(_|$)", re.I)
_ELSEWHERE = "redis|valkey|mongo|mysql|maria|mssql|sqlserver|oracle|clickhouse|neo4j|cassandra|amqp"
_OTHER_STORE = re.compile(
    rf"\b({_ELSEWHERE}|bolt|kafka|memcache|nats|postgres|sqlite)[\w+]*://", re.I
)
_PART = re.compile(
    rf"(?!.*(?:{_ELSEWHERE}|dynamo|influx|duck|cosmos|chroma|qdrant|milvus))"
    r"(PG|(?:.*_)?(?:PG|POSTGRES(?:QL)?|DB|DATABASE|SQL|RDS|TYPEORM))"
    r"(?:__?|(?<=^PG)|(?<=^DB)|(?<=_DB))(HOST|HOSTNAME|SERVER|PORT|NAME|DB|DBNAME|DB_NAME|DATABASE|USER|USERNAME"
    r"|PASS|PASSWORD)",
    re.I,
)
_MEANINGS = {"HOS": "host", "SER": "host", "POR": "port", "USE": "user", "PAS": "password"}
_LIBPQ = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE")
_PREFERS_THE_FILE = re.compile(
    rb"dotenv_values|Dotenv\.overload|(?:dotenv|\.config|read_env)\([^\n]*over(?:ride|write)\s*[=:]"
    rb"\s*[Tt]rue|(?:^|[\s;&\"'])(?:source|\.|cat)\s+\S*\.env\b"
    rb"|\.env[\"'](?=(?s:.{0,400}?)environ(?:\[[^\]]*\]\s*=[^=]|\.update))"
)


@dataclass
class Variables:
    """A suite's `env`, and every variable that addresses its backend's kind of database."""

    kind: str | None = None
    """The backend's type."""
    env: Mapping[str, str] = field(default_factory=dict)
    python: str = sys.executable
    where: str | None = None
    """Where `env` is written. None if the suite is not the user's to edit."""
    shares_fixed: bool = True
    """Whether this process gets the fixed part of `env`. Another suite of the run may forbid it."""
    url_schemes: tuple[str, ...] = ()
    """Of a plug-in's backend, the URLs that address its kind of database."""
    in_files: dict[str, tuple[str, str]] = field(default_factory=dict)
    """From `.env` files, the variables that address such a database: their values and places."""
    _verified: set[tuple[str, ...]] = field(default_factory=set, init=False)

    def read_env_files(self, folders: Collection[Path]) -> None:
        """Raises InputError for one that names a database in a variable that is not overridden.

        A file that may be another project's is not refused. Its variables are replaced instead.
        """
        if self.kind == "python":
            return
        overridden = {"DATABASE_URL", *self.env, *original_environment()}
        for path in find_env_files(folders):
            is_ours = self.where and any(f.resolve().is_relative_to(path.parent) for f in folders)
            for name, text, where in read_env_file(path):
                if is_ours and self._is_address(name, text) and name not in overridden:
                    value = "{db_url}" if "://" in text or self.kind != "sqlite" else "{db_path}"
                    raise InputError(
                        f"{name} names a database, which code that loads this file would write "
                        f'to. Override it in suite.yaml: `env: {{{name}: "{value}"}}`.',
                        where,
                    )
                if self._is_address(name, text) or self._is_part(name):
                    self.in_files[name] = text, where

    def verify_program(self, argv: Iterable[str], folder: Path) -> None:
        """Raises InputError if a program may prefer a `.env` to the variables that it is given."""
        if (command := (*argv, str(folder))) in self._verified:
            return
        named = [(n, w) for n, (text, w) in self.in_files.items() if self._names_one(n, text)]
        words = os.fsencode(" ".join(command[:-1]))
        for place, source in [("the command", words), *_sources(folder)] if named else ():
            if found := _PREFERS_THE_FILE.search(source):
                raise InputError(
                    f"{named[0][0]} names your own database, and {place} reads this file in "
                    f"preference to the environment ({os.fsdecode(found[0]).strip()}), so a "
                    "command could write there. Let the environment win, or take the variable out "
                    "of the file.",
                    named[0][1],
                )
        self._verified.add(command)

    def for_process(self, values: Mapping[str, str]) -> dict[str, str]:
        """The whole environment of a process that serves one trial, or builds the template."""
        merged = original_environment() | self.overrides(values)
        return {name: text for name, text in merged.items() if text is not None}

    def overrides(self, values: Mapping[str, str]) -> dict[str, str | None]:
        """What differs from the original environment, for these `db_url`, `now` and so on."""
        redirected = self._redirected(values if values.get("db_url") else self._unusable())
        known = {**self._unusable(), **values, "python": self.python}
        own = {
            name: expand(text, known, self.where) if placeholders(text) <= known.keys() else None
            for name, text in self.env.items()
        }
        if self.kind == "python" and values.get("db_url"):
            redirected["DATABASE_URL"] = values["db_url"]
        return {**redirected, **exported(values), **own}

    @property
    def fixed(self) -> dict[str, str]:
        """The part of `env` that is the same for every trial."""
        return {name: text for name, text in self.env.items() if not placeholders(text)}

    @property
    def per_trial(self) -> list[str]:
        any_copy = {"db_url": "postgresql:///copy"} if self.kind == "postgres" else {}
        return [name for name in self.overrides(any_copy) if name not in self.fixed]

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """For users' code in this process, which serves every trial and so can be given no copy."""
        values = self.overrides({})
        if not self.shares_fixed:
            values = {n: v for n, v in values.items() if n not in self.fixed}
            values |= self._redirected(self._unusable())
        with ExitStack() as stack:
            for path in map(os.path.realpath, filter(None, map(sqlite_file, self.own().values()))):
                unusable.own_files.append(path)
                stack.callback(unusable.own_files.remove, path)
            stack.enter_context(overriding(values))
            stack.enter_context(masking_env_files(list(self.in_files)))
            yield

    def own(self) -> dict[str, str]:
        """The variables that name the user's own database, and are not passed on."""
        passed = {expand(text, {"python": self.python}, self.where) for text in self.fixed.values()}
        return {
            name: text
            for name, text in self._given().items()
            if self._names_one(name, text) and text not in passed and "EVERYRUN_" not in name
        }

    def other_stores(self) -> list[str]:
        """The variables that pass through, though they name a store that trials then share."""
        known = self.overrides({})
        names = [n for n, text in original_environment().items() if _OTHER_STORE.search(text)]
        names = [name for name in names if name not in known and "EVERYRUN_" not in name]
        return [] if self.kind == "python" else sorted(names)

    def _given(self) -> dict[str, str]:
        return {name: text for name, (text, _) in self.in_files.items()} | original_environment()

    def _unusable(self) -> dict[str, str]:
        as_postgres = self.kind is None and "postgres" in self._given().get("DATABASE_URL", "")
        if self.kind == "postgres" or as_postgres:
            return unusable.postgres_values()
        return unusable.sqlite_values()

    def _is_address(self, name: str, text: str) -> bool:
        if self.kind == "python" or name == "DATABASE_URL":
            return self.kind != "python"
        if any(re.search(rf"\b{re.escape(s)}(\+\w+)?://", text, re.I) for s in self.url_schemes):
            return True
        if self.kind == "postgres":
            return bool(_URLS["postgres"].search(text) or _KEYWORDS.search(text))
        if self.kind != "sqlite" or name.endswith("HOST"):
            return False
        if path := sqlite_file(text):
            return path != text or _first_bytes(path) in (_SQLITE_HEADER, b"")
        return bool(_ABOUT_A_DATABASE.search(name)) and _first_bytes(text) == _SQLITE_HEADER

    def _is_part(self, name: str) -> bool:
        return self.kind == "postgres" and bool(name in _LIBPQ or _PART.fullmatch(name))

    def _names_one(self, name: str, text: str) -> bool:
        return self._is_address(name, text) or (self._is_part(name) and _meaning(name) == "dbname")

    def _redirected(self, to: Mapping[str, str]) -> dict[str, str | None]:
        if self.kind == "python":
            return {}
        given = {"DATABASE_URL": ""} | self._given()
        given |= {n: text for n, (text, _) in self.in_files.items() if not given[n]}
        result: dict[str, str | None] = {
            name: _in_the_form_of(text, to, name)
            for name, text in given.items()
            if self._is_address(name, text) or (name in self.in_files and not self._is_part(name))
        }
        if self.kind == "postgres":
            names = [name for name in given if self._is_part(name) and name not in result]
            result |= _parts(names, to["db_url"])
        return result


def sqlite_file(text: str) -> str | None:
    """The path in a SQLite URL, a `file:` URI or a setting, or a path that looks like one."""
    if url := _URLS["sqlite"].search(text):
        path = re.sub(r"^[^:]+:(///?)?(file:)?", "", url[0]).partition("?")[0]
        return None if path in ("", ":memory:") else path
    for path in _PATH_INSIDE.findall(text):  # As in JSON, or `Data Source=shop.db`.
        if _first_bytes(path) == _SQLITE_HEADER:
            return str(path)
    return file[2] if (file := _SQLITE_FILE.fullmatch(text)) else None


def postgres_parts(url: str) -> dict[str, str]:
    parts = urlsplit(url)
    named = parts.hostname, parts.port, parts.username, parts.password, parts.path.lstrip("/")
    keys = "host", "port", "user", "password", "dbname"
    found = {key: unquote(str(part)) for key, part in zip(keys, named, strict=True) if part}
    return found | dict(parse_qsl(parts.query))


def _in_the_form_of(text: str, to: Mapping[str, str], name: str) -> str:
    """The new address, spelt as the application expects: with its driver, or as a path."""
    url, path = to["db_url"], to.get("db_path")
    pattern = _URLS["sqlite" if path else "postgres"]
    if pattern.search(text):
        return pattern.sub(lambda old: f"{old[1]}{old[2] or ''}:{url.partition(':')[2]}", text)
    if path and (inside := sqlite_file(text)) in _PATH_INSIDE.findall(text):
        return text.replace(str(inside), path)
    if path and (text.startswith("file:") or name != "DATABASE_URL" or sqlite_file(text)):
        return f"file:{path}" if text.startswith("file:") else path
    return url


def _parts(names: list[str], url: str) -> dict[str, str | None]:
    """For variables that each hold one part of an address: PGHOST, DB_NAME and the like."""
    parts = postgres_parts(url)
    is_copy = url != unusable.postgres_values()["db_url"]
    named = {_prefix(name) for name in names if _meaning(name) == "dbname"}
    if is_copy:
        parts.setdefault("password", "")
        login = ["PGHOST", "PGPORT", "PGUSER", "PGPASSWORD"] * bool(set(names) & set(_LIBPQ))
        names = [*names, *login, "PGDATABASE"]
    else:
        names = [name for name in names if _meaning(name) not in ("user", "password")]
        names += ["PGHOST", "PGPORT"] * bool({"PGHOST", "PGHOSTADDR", "PGPORT"} & set(names))
    result: dict[str, str | None] = {}
    for name in names:
        # The copy's server alone could lead to a database that the code names by itself.
        alone = _meaning(name) == "host" and _prefix(name) not in named and name != "PGHOST"
        result[name] = f"/{UNUSABLE}" if alone else parts.get(_meaning(name))
    if "PGSERVICE" in names and not is_copy:
        result["PGSERVICE"] = UNUSABLE
    return result


def _meaning(name: str) -> str:
    part = _PART.fullmatch(name)
    return _MEANINGS.get(part[2][:3].upper(), "dbname") if part else ""


def _prefix(name: str) -> str:
    """Which database it is about: REPORTS for REPORTS_DB_HOST, and none for DB_HOST or PGHOST."""
    part = _PART.fullmatch(name)
    return part[1].upper().rpartition("_")[0] if part else ""


def _first_bytes(path: str) -> bytes:
    with suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return file.read(len(_SQLITE_HEADER))
    return b""


def _sources(folder: Path, depth: int = 3) -> Iterator[tuple[str, bytes]]:
    """The user's own programs in and under a folder."""
    for path in sorted(folder.glob("[!.]*")):
        with suppress(OSError):
            if path.suffix in (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh"):
                yield str(path), path.read_bytes()
            elif depth and path.name != "node_modules" and not (path / "pyvenv.cfg").exists():
                yield from _sources(path, depth - 1)
