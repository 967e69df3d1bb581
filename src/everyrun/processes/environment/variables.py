"""The variables that users' code finds: a trial's copy or an unusable address, never their own."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from everyrun.environ import original_environment, overriding
from everyrun.processes.environment import addresses, unusable
from everyrun.processes.environment.env_files import (
    find_env_files,
    find_env_override,
    masking_env_files,
    read_env_file,
)
from everyrun.processes.environment.placeholders import expand, exported, placeholders
from everyrun.records import InputError

_READS = r"""(\$\{?|(?i:env)\w*(\.\w+)?([(\[]\s*["']|\.))"""
"""What comes before a variable's name in a shell, Python, JavaScript and the like."""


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
    server_url: str | None = None
    """The backend's `url`, as it is written."""
    in_files: dict[str, tuple[str, str]] = field(default_factory=dict)
    """From `.env` files, the variables that address such a database: their values and places."""
    _urls_in_files: set[str] = field(default_factory=set, init=False)
    """Each DATABASE_URL that a `.env` file sets."""
    _verified: set[tuple[str, ...]] = field(default_factory=set, init=False)

    def read_env_files(self, folders: Collection[Path]) -> None:
        """Raises InputError for one that names a database in a variable that is not overridden.

        A file that may be another project's is not refused. Its variables are replaced instead.
        """
        if self.kind == "python":
            return
        overridden = {"DATABASE_URL", *self.env, *original_environment()}
        files = {path: list(read_env_file(path)) for path in find_env_files(folders)}
        self._urls_in_files |= {
            text for lines in files.values() for name, text, _ in lines if name == "DATABASE_URL"
        }
        for path, lines in files.items():
            is_ours = self.where and any(f.resolve().is_relative_to(path.parent) for f in folders)
            for name, text, where in lines:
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
        named = [
            (n, w) for n, (text, w) in self.in_files.items() if self._names_a_database(n, text)
        ]
        if named and (found := find_env_override(command[:-1], folder)):
            raise InputError(
                f"{named[0][0]} names your own database, and {found[0]} reads this file in "
                f"preference to the environment ({found[1]}), so a command could write there. Let "
                "the environment win, or take the variable out of the file.",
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

    def read_by(self, sources: Iterable[Path | str], names: Collection[str]) -> set[str]:
        """Those of the names that these files or texts seem to read, directly or through `env`."""
        found = set()
        for source in sources if names else ():
            if isinstance(source, Path):
                source = source.read_text("utf-8", "replace") if source.is_file() else ""
            for name in names:
                aliases = [name, *(n for n, value in self.env.items() if f"${{{name}}}" in value)]
                if re.search(rf"{_READS}({'|'.join(map(re.escape, aliases))})\b", source):
                    found.add(name)
        return found

    @property
    def per_trial(self) -> list[str]:
        """The names of the variables whose values differ from trial to trial."""
        any_copy = {"db_url": "postgresql:///copy"} if self.kind == "postgres" else {}
        return [name for name in self.overrides(any_copy) if name not in self.fixed]

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """For users' code in this process, which serves every trial and so can be given no copy."""
        values = self.overrides({})
        if not self.shares_fixed:
            values = {n: v for n, v in values.items() if n not in self.fixed}
            values |= self._redirected(self._unusable())
        own_files = filter(None, map(addresses.sqlite_file, self.own().values()))
        with ExitStack() as stack:
            for path in map(os.path.realpath, own_files):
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
            if self._names_a_database(name, text) and text not in passed and "EVERYRUN_" not in name
        }

    def other_stores(self) -> list[str]:
        """The variables that pass through, though they name a store that trials then share."""
        known = self.overrides({})
        names = [
            n for n, text in original_environment().items() if addresses.is_store_address(text)
        ]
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
        if self.kind == "python":
            return False
        if name == "DATABASE_URL":
            return True
        if any(re.search(rf"\b{re.escape(s)}(\+\w+)?://", text, re.I) for s in self.url_schemes):
            return True
        if self.kind == "postgres":
            return addresses.is_postgres_address(text, self._servers() if "://" in text else ())
        return self.kind == "sqlite" and addresses.is_sqlite_address(name, text)

    def _servers(self) -> set[addresses.HostAndPort]:
        """The user's PostgreSQL servers: the backend's, and the one in DATABASE_URL."""
        if self.kind != "postgres":
            return set()
        given = original_environment()
        urls = [*self._urls_in_files, given.get("DATABASE_URL")]
        with suppress(InputError):  # The backend reports a `${NAME}` that is not set.
            urls.append(self.server_url and expand(self.server_url, {}))
        defaults = given.get("PGHOST") or "localhost", given.get("PGPORT") or "5432"
        return {server for url in urls if url for server in addresses.servers_in(url, *defaults)}

    def _is_part(self, name: str) -> bool:
        return self.kind == "postgres" and addresses.is_postgres_part(name)

    def _names_a_database(self, name: str, text: str) -> bool:
        is_name = self._is_part(name) and addresses.part_kind(name) == "dbname"
        return is_name or self._is_address(name, text)

    def _redirected(self, to: Mapping[str, str]) -> dict[str, str | None]:
        if self.kind == "python":
            return {}
        given = {"DATABASE_URL": ""} | self._given()
        given |= {n: text for n, (text, _) in self.in_files.items() if not given[n]}
        result: dict[str, str | None] = {
            name: addresses.in_the_form_of(text, to, name, self._servers())
            for name, text in given.items()
            if self._is_address(name, text) or (name in self.in_files and not self._is_part(name))
        }
        if self.kind == "postgres":
            names = [name for name in given if self._is_part(name) and name not in result]
            result |= addresses.part_values(names, to["db_url"])
        return result
