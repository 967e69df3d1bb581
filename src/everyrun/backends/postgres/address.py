"""Where a database is, and how to connect to it without ever showing its password."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from everyrun.credentials import redact, remember_secrets
from everyrun.environ import original_environment
from everyrun.records import InfrastructureError, InputError

Connection = psycopg.Connection[tuple[Any, ...]]

FORMATS = {
    "timezone": "UTC",
    "datestyle": "ISO",
    "intervalstyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "1",
}
"""The settings that decide how a value is spelt. Rows are always read under these."""

_OWN_SETTINGS = FORMATS | {
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "default_transaction_isolation": "read committed",
    "jit": "off",
    "row_security": "off",  # An error, where a policy would otherwise hide rows from the grader.
}
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://([^/]*)(/[^?]*)?(.*)", re.DOTALL)
_PASSWORDS = ("password", "sslpassword")
_FULL = re.compile(r"too many (clients|connections)|remaining connection slots")
_SECONDS_TO_WAIT_FOR_A_SLOT = 30


@dataclass(frozen=True, slots=True)
class Address:
    """A database's connection parameters. `where` is the place in the suite that named it."""

    parts: Mapping[str, str] = field(repr=False)
    where: str | None = None
    repair_login: Callable[[], object] | None = field(default=None, repr=False, compare=False)
    """Called when a connection fails, before one more try."""

    @classmethod
    def parse(cls, url: str, where: str | None = None) -> Self:
        """Takes libpq's URLs and SQLAlchemy's. No error quotes the URL, as libpq's own would."""
        problem = InputError(
            "this is not a PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            'and percent-encode any "@", "/" or "%" in the password.',
            where,
        )
        match = _URL.fullmatch(url.strip())
        if not match or match[1].count("@") > 1 or "@" in (match[2] or ""):
            raise problem
        try:
            parts = conninfo_to_dict("postgresql://" + "".join(match.groups("")))
        except (psycopg.Error, UnicodeError):
            raise problem from None
        if not re.fullmatch(r"[\d,]*", str(parts.get("port", ""))):
            raise problem
        remember_secrets(parts)
        return cls(_hidden_defaults(parts) | {n: str(v) for n, v in parts.items()}, where)

    def at(self, database: str) -> Self:
        return replace(self, parts={**self.parts, "dbname": database})

    def as_resolved_by(self, db: Connection) -> Self:
        """With the values that libpq took from PGHOST, .pgpass and the like written out."""
        info = db.info
        found = {"host": info.host, "port": info.port, "user": info.user, "password": info.password}
        known = {name: str(value) for name, value in found.items() if value}
        remember_secrets(known)
        return replace(self, parts={**self.parts, **known})

    @property
    def url(self) -> str:
        """In the form that libpq, psycopg, asyncpg and SQLAlchemy all read."""
        rest = dict(self.parts)
        login = quote(rest.pop("user", ""), safe="")
        if "password" in rest:
            login += ":" + quote(rest.pop("password"), safe="")
        host = ""
        if re.fullmatch(r"[\w.:-]+", rest.get("host", "")):  # A socket's folder stays in the query.
            host = f"[{rest.pop('host')}]" if ":" in rest["host"] else rest.pop("host")
            host += f":{rest.pop('port')}" if "port" in rest else ""
        path = quote(rest.pop("dbname", ""), safe="")
        query = urlencode(rest, quote_via=quote, safe="/")
        return f"postgresql://{login}{'@' * bool(login)}{host}/{path}{'?' * bool(query)}{query}"

    def without_password(self) -> Self:
        return replace(self, parts={n: v for n, v in self.parts.items() if n not in _PASSWORDS})

    def scrub(self, text: str) -> str:
        """Another program's output without the password, unless that is the user's name too."""
        passwords = (self.parts.get(name, "") for name in _PASSWORDS)
        telling = [each for each in passwords if len(each) > 3 and each != self.parts.get("user")]
        quoted = (quote(each, safe=safe) for each in telling for safe in ("", "/"))
        return redact(text, (*quoted, *telling))

    def connect(self, **options: Any) -> Connection:
        """A connection as an application would get it. Waits a while if the server is full."""
        defaults = {"connect_timeout": "10", "client_encoding": "utf8", "keepalives_idle": "60"}
        parts: dict[str, Any] = {**defaults, **self.parts, **options}
        deadline, repair = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_SLOT, self.repair_login
        while True:
            try:
                return psycopg.connect(**parts)
            except psycopg.OperationalError as error:
                if repair:
                    repair()
                    repair = None
                elif _FULL.search(str(error)) and time.monotonic() < deadline:
                    time.sleep(0.2)
                else:
                    raise

    def open(self) -> Connection:
        """A connection for our own statements: autocommit, $1 placeholders and fixed formats."""
        db = self.connect(
            autocommit=True, cursor_factory=psycopg.RawCursor, application_name="everyrun"
        )
        db.execute(
            "SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) "
            "AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL",
            (list(_OWN_SETTINGS), list(_OWN_SETTINGS.values())),
        )
        return db

    def reach(self) -> Connection:
        """`open` for a first connection: a failure is an InputError about the URL."""
        try:
            return self.open()
        except (psycopg.Error, UnicodeError) as error:
            cause = re.sub(r"^connection (failed|is bad): ", "", str(error).splitlines()[0])
            raise InputError(
                f"cannot connect to {self.without_password().url}: "
                f"{' '.join(self.scrub(cause).split())}. Check the URL, and that the server is up.",
                self.where,
            ) from None


def _hidden_defaults(given: Mapping[str, Any]) -> dict[str, str]:
    """What libpq would take from PGHOST and the like, which are changed while users' code runs."""
    original, names = original_environment(), ("host", "hostaddr", "port", "dbname", "service")
    variables = {name: f"PG{name.upper()}".replace("DBNAME", "DATABASE") for name in names}
    unset = None if "service" in given or "PGSERVICE" in original else ""
    hidden = {n: v for n, v in variables.items() if os.environ.get(v) != original.get(v)}
    found = {name: original.get(variable, unset) for name, variable in hidden.items()}
    return {name: text for name, text in found.items() if text is not None}


def explain(error: psycopg.Error) -> str:
    """The server's message and its detail, on one line and without a full stop."""
    primary, detail = error.diag.message_primary, error.diag.message_detail
    text = f"{primary} ({detail.rstrip('.')})" if primary and detail else primary or str(error)
    return " ".join(text.split()).rstrip(".")


@contextmanager
def as_infrastructure_error(problem: str) -> Iterator[None]:
    """Raises the driver's errors as InfrastructureError, with `problem` before the cause."""
    try:
        yield
    except psycopg.Error as error:
        raise InfrastructureError(f"{problem}: {explain(error)}") from None


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
