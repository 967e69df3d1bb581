"""A program that a suite names, with its placeholders and its environment."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from everyrun.records import InputError, is_secret_name

DATABASE_VARIABLES = ("DATABASE_URL", "PGDATABASE")
"""Where programs look for their database. Left as ours, they would name the user's own."""

_PLACEHOLDER = re.compile(r"\$\{(\w+)\}|\{(db_url|db_path|python|now|port|service_[\w-]+)\}")
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))
_WHY_UNSET = {
    "db": "with this suite's backend",
    "now": "here. It needs a trial, and `now` in suite.yaml",
    "port": "here. It needs a `tools` entry with both `command` and `url`",
    "service": "here. It needs a trial, and that name under `services`",
}


def placeholders(*texts: str) -> set[str]:
    """The names of the trial's values that these texts use."""
    found = {match[2] for text in texts for match in _PLACEHOLDER.finditer(text)}
    return found - {None, "python"}


def expand(text: str, values: Mapping[str, str], where: str | None = None) -> str:
    """Fill in `${NAME}` from the environment, and `{db_url}` and the like from `values`."""

    def fill(match: re.Match[str]) -> str:
        if match[1] is None and match[2] not in values:
            why = _WHY_UNSET.get(match[2].partition("_")[0], "here")
            raise InputError(f"{match[0]} has no value {why}.", where)
        if match[1] is not None and match[1] not in os.environ:
            raise InputError(f"the environment variable {match[1]} is not set.", where)
        return os.environ[match[1]] if match[1] else values[match[2]]

    return _PLACEHOLDER.sub(fill, text)


def exported(values: Mapping[str, str]) -> dict[str, str]:
    """`db_url` as EVERYRUN_DB_URL and so on, and also in `DATABASE_VARIABLES`."""
    ours = {f"EVERYRUN_{re.sub(r'[^A-Z0-9]', '_', name.upper())}": v for name, v in values.items()}
    return ours | _pointing_at(values.get("db_url"))


def as_headers(values: Mapping[str, str]) -> dict[str, str]:
    """`db_url` as X-Everyrun-Db-Url and so on."""
    return {
        f"X-Everyrun-{quote(name.replace('_', '-').title(), safe='')}": header_text(value)
        for name, value in values.items()
    }


def header_text(value: str) -> str:
    return quote(value, safe=_PRINTABLE)


def _pointing_at(url: str | None) -> dict[str, str]:
    if not url:
        return {}
    if url.startswith("postgresql://"):
        return {"DATABASE_URL": url, "PGDATABASE": urlsplit(url).path.removeprefix("/")}
    return {"DATABASE_URL": url}


@dataclass(frozen=True, slots=True)
class Command:
    argv: tuple[str, ...]
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    python: str = sys.executable
    """What `python` and `{python}` stand for. Its folder comes first on the PATH."""
    where: str | None = None

    def __str__(self) -> str:
        return shlex.join(self.argv)

    def arguments(self, values: Mapping[str, str]) -> list[str]:
        argv = [expand(part, {**values, "python": self.python}, self.where) for part in self.argv]
        return [self.python if argv[0] == "python" else argv[0], *argv[1:]]

    def environment(self, values: Mapping[str, str]) -> dict[str, str]:
        """Ours without its keys, which a suite must pass on by name, and then the suite's own."""
        inherited = {name: value for name, value in os.environ.items() if not is_secret_name(name)}
        path = os.pathsep.join([str(Path(self.python).parent), inherited.get("PATH", os.defpath)])
        known = {**values, "python": self.python}
        own = {name: expand(value, known, self.where) for name, value in self.env.items()}
        return {**inherited, "PATH": path, **exported(values), **own}

    def program(self) -> str | None:
        """The file that would run. Raises InputError if a `${NAME}` is not set."""
        blanks = dict.fromkeys(placeholders(*self.argv, *self.env.values()), "")
        name, path = self.arguments(blanks)[0], self.environment(blanks)["PATH"]
        beside = str(self.folder.absolute() / name)
        return shutil.which(beside if os.sep in name else name, path=path)

    def verify(self) -> None:
        if self.program() is None:
            raise InputError(
                f'cannot start `{self}`: "{self.argv[0]}" is not a program that can be found and '
                "run. Give the program and each argument as separate items of a list.",
                self.where,
            )
