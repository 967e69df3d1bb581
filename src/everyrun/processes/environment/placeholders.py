"""A trial's values, such as `db_url`, as placeholders, as variables and as headers."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from everyrun.environ import given_variables, original_environment
from everyrun.records import InputError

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
    """Fill in `${NAME}` from the original environment, and `{db_url}` and so on from `values`."""

    def fill(match: re.Match[str]) -> str:
        if match[1] is None and match[2] not in values:
            why = _WHY_UNSET.get(match[2].partition("_")[0], "here")
            raise InputError(f"{match[0]} has no value {why}.", where)
        if match[1] is None:
            return values[match[2]]
        if (found := original_environment().get(match[1])) is None:
            raise InputError(f"the environment variable {match[1]} is not set.", where)
        return found

    return _PLACEHOLDER.sub(fill, text)


def without_given(env: Mapping[str, str]) -> dict[str, str]:
    """A suite's variables, less those that `--env` replaces. A trial's own values never are."""
    return {
        name: text
        for name, text in env.items()
        if name not in given_variables() or placeholders(text) or f"${{{name}}}" in text
    }


def exported(values: Mapping[str, str]) -> dict[str, str]:
    """`db_url` as EVERYRUN_DB_URL and so on."""
    return {f"EVERYRUN_{re.sub(r'[^A-Z0-9]', '_', name.upper())}": v for name, v in values.items()}


def as_headers(values: Mapping[str, str]) -> dict[str, str]:
    """`db_url` as X-Everyrun-Db-Url and so on."""
    return {
        f"X-Everyrun-{quote(name.replace('_', '-').title(), safe='')}": header_text(value)
        for name, value in values.items()
    }


def header_text(value: str) -> str:
    """The value with all but printable ASCII percent-encoded."""
    return quote(value, safe=_PRINTABLE)
