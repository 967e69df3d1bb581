"""Runs a SQL file one statement at a time, so that an error can name its line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psycopg

from everyrun.backends.postgres.address import Connection, explain
from everyrun.files import read_text
from everyrun.records import InputError

NEWER_SETTING = "SET transaction_timeout = 0;"
"""pg_dump 17 and later write this line, which an older server refuses."""

_TOKEN = re.compile(
    r"""--[^\n]* | /\* | [eE]'(?:[^'\\]+|\\.|'')*+' | '[^']*' | "[^"]*" | \\[^\n]*
    | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag) | \w[\w$]* | \S""",
    re.DOTALL | re.VERBOSE,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_END_OF_DATA = re.compile(r"^\\\.$|\Z", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Statement:
    start: int
    text: str
    opening: str
    """Its first two words, in lower case."""
    data: str | None = None
    """The lines after COPY ... FROM stdin, which is how pg_dump writes rows."""


def run_script(db: Connection, path: Path) -> None:
    script = read_text(path)

    def where(position: int) -> str:
        return f"{path}:{script.count(chr(10), 0, position) + 1}"

    for statement in _statements(script):
        if objection := _objection(statement):
            raise InputError(objection, where(statement.start))
        if statement.text == NEWER_SETTING and db.info.server_version < 170000:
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


def _objection(statement: Statement) -> str | None:
    if statement.text.startswith("\\"):
        return f"{statement.text.split()[0]} is a command of psql, and not SQL. Remove it."
    # A file cannot know the template's name, so these could only be meant for another database.
    if statement.opening in ("create database", "alter database", "drop database"):
        return (
            f"{statement.opening.upper()} was not run, since it would act outside the template. "
            "Remove it, or run pg_dump without --create."
        )
    return None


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
