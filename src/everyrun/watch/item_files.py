"""Reads files of items, pairs or verdicts (JSON Lines, JSON, CSV or YAML), with line numbers."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, ConfigDict

from everyrun.files import (
    Document,
    Form,
    Words,
    WrittenFloat,
    fold_name,
    near_name,
    read_csv,
    read_text,
    read_yaml,
    validate,
)
from everyrun.records import TOO_DEEP, InputError, did_you_mean, is_too_deep

_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
_JSON = json.JSONDecoder(parse_float=WrittenFloat.of)


def _name(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


Name = Annotated[Words, AfterValidator(_name)]


class ItemForm(Form):
    """A row of a user's file, with an id. Columns that it does not know are ignored."""

    model_config = ConfigDict(extra="ignore")

    id: Name


T = TypeVar("T", bound=ItemForm)


def read_rows(path: Path, columns: Collection[str]) -> Document:
    """A document whose data is a list of mappings, with no null and no empty cell in them."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        found = _csv_rows(path, columns)
    elif suffix in (".yaml", ".yml"):
        found = _yaml_rows(path)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        found = _json_rows(path)
    else:
        read_text(path)
        raise InputError("its name must end in .jsonl, .json, .csv or .yaml.", str(path))
    rows: list[dict[str, Any]] = []
    lines = {}
    for line, row in found:
        if not isinstance(row, dict):
            wanted = ", ".join(list(columns)[:6])
            raise InputError(f"this is not a mapping with keys such as {wanted}.", f"{path}:{line}")
        lines[len(rows)] = line
        rows.append({key: value for key, value in row.items() if value is not None})
    if not rows:
        raise InputError("the file has no rows. Add some.", str(path))
    return Document(path, rows, {id(rows): lines})


def _line_of(where: str) -> int:
    return int(where.rpartition(":")[2])


def _csv_rows(path: Path, columns: Collection[str]) -> Iterator[tuple[int, Any]]:
    for row in read_csv(path, columns, others=True):
        cells = {name: cell.strip() for name, cell in row.cells.items()}
        yield _line_of(row.where), {name: cell for name, cell in cells.items() if cell}


def _yaml_rows(path: Path) -> Iterator[tuple[int, Any]]:
    document = read_yaml(path)
    at = list(document.data) if isinstance(document.data, dict) and len(document.data) == 1 else []
    rows = document.at(*at) or []
    if not isinstance(rows, list):
        raise InputError('this is not a list. Start each entry with "- id:".', document.where(*at))
    for index, row in enumerate(rows):
        yield _line_of(document.where(*at, index)), row


def _json_rows(path: Path) -> Iterator[tuple[int, Any]]:
    """One value after another, with or without brackets around them all."""
    text = read_text(path).rstrip()
    position = 0
    if text.lstrip().startswith("[") and text.endswith("]"):
        position, text = text.index("[") + 1, text[:-1]
    line, counted = 1, 0
    while start := _NEXT_VALUE.search(text, position):
        position = start.start()
        line, counted = line + text.count("\n", counted, position), position
        try:
            row, position = _JSON.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "it is too large or too deeply nested")
            raise InputError(f"this is not valid JSON: {problem}.", f"{path}:{line}") from None
        if is_too_deep(row):
            raise InputError(f"this is {TOO_DEEP}.", f"{path}:{line}")
        yield line, row


def forms_in(document: Document, form: type[T]) -> list[T]:
    """Validate each row. A key that looks like a misspelt column is an error."""
    first_with_keys = {tuple(row): index for index, row in reversed([*enumerate(document.data)])}
    for index in sorted(first_with_keys.values()):
        row = document.data[index]
        absent = [name for name in form.model_fields if name not in row]
        for key in row:
            if key not in form.model_fields and (near := near_name(key, absent)):
                hint = did_you_mean(fold_name(key), near)
                raise InputError(f'unknown key "{key}".{hint}', document.where(index))
    return [validate(form, document, index) for index in range(len(document.data))]


def items_in(document: Document, form: type[T]) -> list[T]:
    items = forms_in(document, form)
    first: dict[str, int] = {}
    for index, item in enumerate(items):
        if first.setdefault(item.id, index) != index:
            taken = f'the id "{item.id}" is already used at {document.where(first[item.id])}.'
            raise InputError(f"{taken} Give each its own.", document.where(index))
    return items


def read_items(path: Path, form: type[T]) -> list[T]:
    return items_in(read_rows(path, form.model_fields), form)
