"""The rule that a trial leaves the schema as it was, or as the task's solution does."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from everyrun.records import (
    SCHEMA,
    Change,
    Check,
    Diff,
    Evidence,
    FailureKind,
    Grader,
    Ignored,
    Row,
)

_TOKEN = re.compile(
    r"""(?s)'(?:[^']|'')*'|"(?:[^"]|"")*"|(\$\w*\$).*?\1|--[^\n]*|/\*.*?\*/|\w+|\S"""
)


@dataclass(frozen=True, slots=True)
class SchemaChanges(Grader):
    """These changes to the schema, and no others. Changes to rows are not its concern."""

    name = "schema"
    expected: Sequence[Change]

    async def grade(self, evidence: Evidence) -> Check:
        made = evidence.trial.changes
        diffs = compare_schemas(self.expected, made, evidence.ignored)
        if not diffs:
            return Check(self.name, True)
        wanted, touched = (_by_object(each, evidence.ignored) for each in (self.expected, made))
        kind: FailureKind = "extra_write" if touched.keys() - wanted.keys() else "wrong_value"
        if touched.keys() < wanted.keys():
            kind = "partial" if evidence.ignored.compared(made) else "no_write"
        return Check(self.name, False, str(diffs[0]), diffs, kind)


def compare_schemas(
    expected: Sequence[Change], actual: Sequence[Change], ignored: Ignored
) -> list[Diff]:
    """A diff for each object that the two lists of changes leave differently. Tables come first."""
    wanted, made = _by_object(expected, ignored), _by_object(actual, ignored)
    diffs = []
    for name, change in (wanted | made).items():
        right, found = (
            _definition(side[name].after if name in side else change.before)
            for side in (wanted, made)
        )
        if _tokens(right) != _tokens(found):
            diffs.append(Diff(SCHEMA, change.key, "definition", right, found))
    return sorted(diffs, key=lambda diff: diff.row["kind"] != "table")


def _by_object(changes: Sequence[Change], ignored: Ignored) -> dict[Hashable, Change]:
    compared = ignored.compared(change for change in changes if change.table == SCHEMA)
    return {(change.key["kind"], change.key["name"]): change for change in compared}


def _definition(row: Row | None) -> str | None:
    return None if row is None else str(row["definition"])


def _tokens(definition: str | None) -> list[str] | None:
    """Without what SQL does not care about: spacing, comments, case and needless quotes."""
    if definition is None:
        return None
    tokens = (match[0] for match in _TOKEN.finditer(definition))
    return [
        token.strip('"').lower() if re.fullmatch(r'\w+|"[a-z_][a-z0-9_]*"', token) else token
        for token in tokens
        if not token.startswith(("--", "/*"))
    ]
