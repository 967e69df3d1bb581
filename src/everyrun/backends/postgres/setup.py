"""Fills the template from a SQL file, or from another database.

A file runs one statement at a time, so that an error can name its line. A database is copied with
pg_dump, which only reads, and works while others are connected.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psycopg

from everyrun.backends.postgres.address import Address, Connection, explain
from everyrun.files import read_text
from everyrun.processes import run_child
from everyrun.records import InputError

_NEWER_SETTING = "SET transaction_timeout = 0;"
"""pg_dump 17 and later write this line, which an older server refuses."""

_TOKEN = re.compile(
    r"""--[^\n]* | /\* | [eE]'(?:[^'\\]+|\\.|'')*+' | '[^']*' | "[^"]*" | \\[^\n]*
    | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag) | \w[\w$]* | \S""",
    re.DOTALL | re.VERBOSE,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_END_OF_DATA = re.compile(r"^\\\.$|\Z", re.MULTILINE)

# Roles and tablespaces belong to the source's server, and a copy must never replicate.
_PORTABLE = (
    "--no-owner",
    "--no-privileges",
    "--no-tablespaces",
    "--no-publications",
    "--no-subscriptions",
    "--no-security-labels",
)


@dataclass(frozen=True, slots=True)
class Statement:
    """One statement of a SQL file, and its offset there."""

    start: int
    text: str
    opening: str
    """Its first two words, in lower case."""
    data: str | None = None
    """The lines after COPY ... FROM stdin, which is how pg_dump writes rows."""


def run_script(db: Connection, path: Path) -> None:
    """Run a SQL file. Raises InputError, with the line, if a statement is refused."""
    script = read_text(path)

    def where(position: int) -> str:
        return f"{path}:{script.count(chr(10), 0, position) + 1}"

    for statement in _statements(script):
        if statement.text.startswith("\\"):
            problem = f"{statement.text.split()[0]} is a command of psql, and not SQL. Remove it."
            raise InputError(problem, where(statement.start))
        # A file cannot know the template's name, so these could only be meant for another database.
        if statement.opening in ("create database", "alter database", "drop database"):
            raise InputError(
                f"{statement.opening.upper()} was not run, since it would act outside the "
                "template. Remove it, or run pg_dump without --create.",
                where(statement.start),
            )
        if statement.text == _NEWER_SETTING and db.info.server_version < 170000:
            continue
        try:
            if statement.data is None:
                db.execute(statement.text)
            else:
                with db.cursor() as cursor, cursor.copy(statement.text) as copy:
                    copy.write(statement.data)
        except psycopg.Error as error:
            offset = int(error.diag.statement_position or 1) - 1
            raise InputError(
                f"PostgreSQL refused this statement: {explain(error)}.",
                where(statement.start + offset),
            ) from None


def _statements(script: str) -> Iterator[Statement]:
    position = start = depth = 0
    words: list[str] = []
    while token := _TOKEN.search(script, position):
        word, position = token[0].lower(), token.end()
        if word == "/*":
            position = _end_of_comment(script, position)
        elif word == ";" and depth <= 0:
            text, data = script[start:position], None
            if words[:1] == ["copy"] and "stdin" in words:
                data, position = _data(script, position)
            if words:
                yield Statement(start, text, " ".join(words[:2]), data)
            words, depth = [], 0
        elif not word.startswith(("--", "\\restrict ", "\\unrestrict ")):
            start = start if words else token.start()
            words.append(word)
            # The body of BEGIN ATOMIC ... END holds semicolons, and so do the brackets of a rule.
            opens = word in ("(", "case") or words[-2:] == ["begin", "atomic"]
            depth += opens - (word in (")", "end"))
    if words:
        yield Statement(start, script[start:], " ".join(words[:2]))


def _end_of_comment(script: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(script, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(script)


def _data(script: str, position: int) -> tuple[str, int]:
    first = script.find("\n", position) + 1 or len(script)
    end = _END_OF_DATA.search(script, first)
    assert end is not None
    return script[first : end.start()], end.end()


def dump(source: Address, file: Path, *options: str) -> None:
    """Writes SQL that a server older than pg_dump can run too."""
    _run_client(
        "pg_dump",
        source,
        *(f"--file={file}", "--encoding=UTF8", "--lock-wait-timeout=60s", *_PORTABLE, *options),
    )
    with file.open("r+b") as script:
        head, setting = script.read(4096), _NEWER_SETTING.encode()
        script.seek(0)
        script.write(head.replace(b"\n" + setting, b"\n--".ljust(len(setting) + 1), 1))


def hash_dump(file: Path, earlier: str | None) -> str:
    """A hash of this dump and earlier ones, without lines that vary by run or by version."""
    digest = hashlib.sha256((earlier or "").encode())
    with file.open("rb") as lines:
        for line in lines:
            if not line.startswith((b"-- Dumped ", b"\\restrict ", b"\\unrestrict ")):
                digest.update(line)
    return digest.hexdigest()[:16]


def restore(target: Address, file: Path) -> None:
    quiet = ("--quiet", f"--output={os.devnull}", "--set=VERBOSITY=terse")
    _run_client("psql", target, "--no-psqlrc", "--set=ON_ERROR_STOP=1", *quiet, f"--file={file}")


def _run_client(program: str, address: Address, *arguments: str) -> None:
    # Other users can read a process's arguments, and not its environment.
    if "sslpassword" in address.parts:
        raise InputError(
            f"{program} could only be given `sslpassword` on its command line. Put it in a "
            "connection service file, and write service=NAME in its place.",
            address.where,
        )
    password = {"PGPASSWORD": address.parts["password"]} if "password" in address.parts else {}
    database = f"--dbname={address.without_password().url}"
    status, output = run_child(
        [_find_client(program, address.where), database, "--no-password", *arguments],
        os.environ | password,
    )
    if status:
        output = "\n".join(output.splitlines()[:6])
        raise InputError(f"the database cannot be copied:\n{address.scrub(output)}", address.where)


def _find_client(program: str, where: str | None) -> str:
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
    if found := shutil.which(program) or (installed and str(installed[-1])):
        return found
    raise InputError(
        f"copying a database needs {program}. Install PostgreSQL's client programs, in a version "
        "no older than the server's.",
        where,
    )
