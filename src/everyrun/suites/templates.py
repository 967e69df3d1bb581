"""Fills in the `{{ }}` of a family's task, with Jinja's sandbox.

A value stays a value. It is never read again as a template or a matcher, and it is escaped
wherever it goes into SQL or a regular expression.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from everyrun.files import Document, WrittenFloat
from everyrun.grading import Data
from everyrun.records import (
    InputError,
    describe,
    from_cell,
    read_json,
    to_cell,
    without_noise,
    write_json,
)

Fill = Callable[[Mapping[str, Any]], Any]

_TEMPLATE = re.compile(r"\{[{%]")
_SLOT = re.compile("\0([0-9a-f]+)\0")
"""Stands for a value in a query, until it is known whether that place is inside quotes."""
_SQL_PARTS = r"""(?sx)
    (?P<other> {other} | "[^"]*" | --[^\n]* | /\*.*?\*/ | (?<![\w$])[bBxX]'[^']*' )
    | '(?P<text> (?:[^']|'')* )' | \x00[0-9a-f]+\x00"""
_NO_PLACE_FOR_A_VALUE = {
    "sqlite": r"`[^`]*` | \[[^\]]*\]",
    "postgres": r"""(?<![\w$]) (?: (?:[eE]|[uU]&)'(?:[^'\\]|\\.|'')*'
        | (?P<tag>\$\w*\$).*?(?P=tag) ) | /\*(?:(?!\*/).)*/\*.*""",
}
"""By backend, more quoted names, special strings, and all that follows a nested comment."""


class TaskTemplate:
    """A task with `for_each`, compiled once and filled in for each member."""

    def __init__(self, document: Document, at: Sequence[Any], backend: str | None) -> None:
        self.variables: dict[str, str] = {}
        """Each name that it uses, with the first place that does."""
        self._document, self._at, self._backend = document, at, backend
        task = {k: v for k, v in document.at(*at).items() if k not in ("for_each", "members")}
        self._fill, self._member = self._compile(task, ()), ""

    def fill(self, values: Mapping[str, Any], member: str) -> Any:
        """The task's data for one member. Raises InputError, which names it and the line."""
        self._member = member
        return self._fill(values)

    def _compile(self, node: Any, path: tuple[Any, ...]) -> Fill:
        if not has_template(node):
            return lambda _: node
        if isinstance(node, str):
            return self._string(node, path)
        if isinstance(node, list):
            items = [self._compile(item, (*path, index)) for index, item in enumerate(node)]
            return lambda values: [item(values) for item in items]
        pairs = [(self._compile(k, path), self._compile(v, (*path, k))) for k, v in node.items()]
        kind = Data if any(map(has_template, node)) else dict
        return lambda values: kind((str(key(values)), item(values)) for key, item in pairs)

    def _string(self, source: str, path: tuple[Any, ...]) -> Fill:
        where = self._document.where(*self._at, *path)
        place = ".".join(part for part in path if isinstance(part, str) and part != "any_of")
        if place in ("", "id", "expect", "expect.changes", "expect.sql", "expect.check") or (
            path == ("solution",)
        ):
            raise InputError(
                f'a template gives a value, so it cannot stand for "{place or "a key"}". To let '
                "one member differ there, name it under `members`.",
                where,
            )
        is_sql = place == "expect.sql.query"
        jinja = _SQL if is_sql else _PATTERN if place.endswith("$matches") else _TEXT
        try:
            tree = jinja.parse(source)
            for name in sorted(meta.find_undeclared_variables(tree)):
                self.variables.setdefault(name, where)
            render: Fill = jinja.from_string(tree).render
            if jinja is _TEXT and _is_one_expression(tree, source):
                expression = jinja.compile_expression(source[2:-2], undefined_to_none=False)
                render = lambda values: as_data(expression(values))  # noqa: E731
        except TemplateSyntaxError as error:
            raise InputError(f"this template is not valid: {error.message}", where) from None

        def fill(values: Mapping[str, Any]) -> Any:
            try:
                return _with_literals(render(values), self._backend) if is_sql else render(values)
            except Exception as error:
                problem = str(error) if type(error) is ValueError else describe(error)
                raise InputError(f"this fails for {self._member}: {problem}", where) from None

        return fill


def has_template(node: Any) -> bool:
    """Whether there is one anywhere in the data."""
    if isinstance(node, dict | list):
        return any(map(has_template, [*node, *node.values()] if isinstance(node, dict) else node))
    return isinstance(node, str) and _TEMPLATE.search(node) is not None


def _is_one_expression(tree: nodes.Template, source: str) -> bool:
    only = tree.body[0] if len(tree.body) == 1 else None
    is_alone = isinstance(only, nodes.Output) and len(only.nodes) == 1
    return is_alone and re.fullmatch(r"(?s)\{\{[^-+].*(?<!-)\}\}", source) is not None


def as_data(value: Any) -> Any:
    """An expression's result as YAML would give it, with numbers as people write them."""
    if isinstance(value, Undefined):
        return str(value)  # This raises, and names what is missing.
    if value is None or isinstance(value, int | WrittenFloat):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | Decimal):
        if not Decimal(value).is_finite():
            return to_cell(value)
        number = Decimal(repr(without_noise(value))) if isinstance(value, float) else value
        return int(number) if number == int(number) else WrittenFloat.of(f"{number:f}")
    if isinstance(value, bytes):
        return to_cell(value)
    if isinstance(value, Mapping):
        return Data((str(name), as_data(item)) for name, item in value.items())
    return list(map(as_data, value))


def as_text(value: Any) -> str:
    """A value inside a sentence. Raises ValueError for NULL."""
    if (value := as_data(value)) is None:
        raise ValueError("the value is NULL. Leave that row out, or write {{ name or 'none' }}.")
    return write_json(value) if isinstance(value, bool | dict | list) else str(value)


def _as_slot(value: Any) -> str:
    data = as_data(value)
    return f"\0{(str(data) if isinstance(data, float) else write_json(data)).encode().hex()}\0"


def _with_literals(query: str, backend: str | None) -> str:
    """The query with a literal for each slot. One that is inside a string becomes part of it."""

    def value_of(slot: re.Match[str]) -> Any:
        return from_cell(read_json(bytes.fromhex(slot[1])))

    def escaped(text: str) -> str:
        if "\0" in text or ("\\" in text and backend not in _NO_PLACE_FOR_A_VALUE):
            raise ValueError("the value has a character that SQL cannot hold.")
        return text.replace("'", "''")

    def quoted(text: str) -> str:
        # Whether a plain string takes a backslash as it is depends on the server's settings.
        is_special = backend == "postgres" and "\\" in text
        return " E'{}'".format(text.replace("\\", "\\\\")) if is_special else f"'{text}'"

    def literal(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(map(literal, value)) or "NULL"
        if isinstance(value, str | dict):
            return quoted(escaped(as_text(value)))
        return "NULL" if value is None else as_text(value)

    def fill(part: re.Match[str]) -> str:
        if "\0" not in part[0]:
            return part[0]
        if part["other"]:
            raise ValueError("in SQL it can stand only for a value: not in a name or a comment.")
        if part["text"] is None:
            return _SLOT.sub(lambda slot: f" {literal(value_of(slot))} ", part[0])
        return quoted(_SLOT.sub(lambda slot: escaped(as_text(value_of(slot))), part["text"]))

    other = _NO_PLACE_FOR_A_VALUE.get(backend or "", _NO_PLACE_FOR_A_VALUE["sqlite"])
    return re.sub(_SQL_PARTS.format(other=other), fill, query)


class _JinjaEnvironment(ImmutableSandboxedEnvironment):
    """Refuses arithmetic on text, in which Python would make "$5" * 2 into "$5$5"."""

    intercepted_binops = frozenset("+-*/")

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        for side in (left, right):
            if side is None or isinstance(side, str):
                found = "NULL" if side is None else f'the text "{side}". To join texts, write ~'
                raise ValueError(f"{operator} needs numbers, and has {found}.")
        return super().call_binop(context, operator, left, right)


def _environment(show: Callable[[Any], str]) -> ImmutableSandboxedEnvironment:
    """With no comments, since "{#" is plain text, and nothing that gives two results."""
    jinja = _JinjaEnvironment(
        undefined=StrictUndefined,
        finalize=show,
        keep_trailing_newline=True,
        comment_start_string="\0",
    )
    jinja.globals.clear()
    del jinja.filters["random"]
    jinja.filters["from_json"] = lambda value: (
        json.loads(value) if isinstance(value, str) else value
    )
    return jinja


_TEXT = _environment(as_text)
_PATTERN = _environment(lambda value: re.escape(as_text(value)))
_SQL = _environment(_as_slot)
