"""Recognises a database's address in a variable, and writes another address in the same form.

An address is a URL, a file's path, a list of keywords, or one part of several, such as DB_HOST.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from everyrun.environ import UNUSABLE
from everyrun.processes.environment import unusable

HostAndPort = tuple[str, str]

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
_OTHER_KINDS = (
    "redis|valkey|mongo|mysql|maria|mssql|sqlserver|oracle|clickhouse|neo4j|cassandra|amqp"
)
_OTHER_STORE = re.compile(
    rf"\b({_OTHER_KINDS}|bolt|kafka|memcache|nats|postgres|cockroach|ecto|sqlite)[\w+]*://", re.I
)
_PART = re.compile(
    rf"(?!.*(?:{_OTHER_KINDS}|dynamo|influx|duck|cosmos|chroma|qdrant|milvus))"
    r"(PG|(?:.*_)?(?:PG|POSTGRES(?:QL)?|DB|DATABASE|SQL|RDS|TYPEORM))"
    r"(?:__?|(?<=^PG)|(?<=^DB)|(?<=_DB))(HOST|HOSTNAME|SERVER|PORT|NAME|DB|DBNAME|DB_NAME|DATABASE|USER|USERNAME"
    r"|PASS|PASSWORD)",
    re.I,
)
_PART_KINDS = {"HOS": "host", "SER": "host", "POR": "port", "USE": "user", "PAS": "password"}
_LIBPQ = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE")
_ANY_URL = re.compile(r"\b([a-z][\w+.-]*)://[^\s\"']*", re.I)
_HOSTS = re.compile(r"://(?:[^/]*@)?([^/?;#]*)")
_HOST_AND_PORT = re.compile(r"(.*?)(?::(\d+))?")
_SETTING = re.compile(r"(?:^|[?&;\s])(host|port)\s*=\s*'?([^&;\s']+)", re.I)
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0|/.*")
_NOT_POSTGRES = re.compile(
    rf"{_OTHER_KINDS}|sqlite|bolt|kafka|memcache|nats|mqtt|http|ws|grpc|smtp|imap|ldap|s?ftp|ssh|git"
    r"|s3|file|unix|socks",
    re.I,
)
"""How schemes begin whose default port is not PostgreSQL's."""


def is_sqlite_address(name: str, text: str) -> bool:
    """Whether the variable names a SQLite file: one that is there, or is still to be made."""
    if name.endswith("HOST"):
        return False
    if path := sqlite_file(text):
        return path != text or _first_bytes(path) in (_SQLITE_HEADER, b"")
    return bool(_ABOUT_A_DATABASE.search(name)) and _first_bytes(text) == _SQLITE_HEADER


def is_postgres_address(text: str, servers: Collection[HostAndPort]) -> bool:
    """Whether it is in one of PostgreSQL's own forms, or has any URL for one of the `servers`."""
    if _URLS["postgres"].search(text) or _KEYWORDS.search(text):
        return True
    return any(_is_on(url[0], servers) for url in _ANY_URL.finditer(text))


def is_postgres_part(name: str) -> bool:
    """Whether a variable of this name holds one part of an address, as PGHOST and DB_NAME do."""
    return bool(name in _LIBPQ or _PART.fullmatch(name))


def is_store_address(text: str) -> bool:
    """Whether it has the URL of any database, cache or queue."""
    return bool(_OTHER_STORE.search(text))


def servers_in(address: str, host: str = "", port: str = "5432") -> set[HostAndPort]:
    """Where a URL or a list of keywords leads. `host` and `port` are for what it leaves out."""
    settings = {key.lower(): value for key, value in _SETTING.findall(address)}
    host, port = settings.get("host", host), settings.get("port", port)
    if _NOT_POSTGRES.match(address) and "://" in address:
        port = ""
    listed = "" if "host" in settings or not (found := _HOSTS.search(address)) else found[1]
    servers = set()
    for parts in filter(None, map(_HOST_AND_PORT.fullmatch, listed.split(","))):
        name = unquote(parts[1] or host).strip("[]").lower()
        if name and (number := parts[2] or port):
            servers.add(("localhost" if _THIS_MACHINE.fullmatch(name) else name, number))
    return servers


def _is_on(url: str, servers: Collection[HostAndPort]) -> bool:
    return not servers_in(url).isdisjoint(servers)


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
    """A URL as libpq's keywords."""
    parts = urlsplit(url)
    named = parts.hostname, parts.port, parts.username, parts.password, parts.path.lstrip("/")
    keys = "host", "port", "user", "password", "dbname"
    found = {key: unquote(str(part)) for key, part in zip(keys, named, strict=True) if part}
    return found | dict(parse_qsl(parts.query))


def in_the_form_of(
    text: str, to: Mapping[str, str], name: str, servers: Collection[HostAndPort]
) -> str:
    """The new address, spelt as the application expects: with its driver, or as a path."""
    url, path = to["db_url"], to.get("db_path")
    pattern = _URLS["sqlite" if path else "postgres"]
    rest = url.partition(":")[2]
    if pattern.search(text) or any(_is_on(old[0], servers) for old in _ANY_URL.finditer(text)):
        text = _ANY_URL.sub(lambda m: f"{m[1]}:{rest}" if _is_on(m[0], servers) else m[0], text)
        return pattern.sub(lambda old: f"{old[1]}{old[2] or ''}:{rest}", text)
    if path and (inside := sqlite_file(text)) in _PATH_INSIDE.findall(text):
        return text.replace(str(inside), path)
    if path and (text.startswith("file:") or name != "DATABASE_URL" or sqlite_file(text)):
        return f"file:{path}" if text.startswith("file:") else path
    return url


def part_values(names: list[str], url: str) -> dict[str, str | None]:
    """The URL's parts, for variables such as PGHOST and DB_NAME. None unsets a variable."""
    parts = postgres_parts(url)
    is_copy = url != unusable.postgres_values()["db_url"]
    named = {_prefix(name) for name in names if part_kind(name) == "dbname"}
    if is_copy:
        parts.setdefault("password", "")
        login = ["PGHOST", "PGPORT", "PGUSER", "PGPASSWORD"] * bool(set(names) & set(_LIBPQ))
        names = [*names, *login, "PGDATABASE"]
    else:
        names = [name for name in names if part_kind(name) not in ("user", "password")]
        names += ["PGHOST", "PGPORT"] * bool({"PGHOST", "PGHOSTADDR", "PGPORT"} & set(names))
    result: dict[str, str | None] = {}
    for name in names:
        # The copy's server alone could lead to a database that the code names by itself.
        alone = part_kind(name) == "host" and _prefix(name) not in named and name != "PGHOST"
        result[name] = f"/{UNUSABLE}" if alone else parts.get(part_kind(name))
    if "PGSERVICE" in names and not is_copy:
        result["PGSERVICE"] = UNUSABLE
    return result


def part_kind(name: str) -> str:
    """Which part a variable holds: "host", "port", "user", "password", "dbname", or "" for none."""
    part = _PART.fullmatch(name)
    return _PART_KINDS.get(part[2][:3].upper(), "dbname") if part else ""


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
