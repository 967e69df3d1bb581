"""CSV files as spreadsheets save them: any delimiter, a title above the header, empty rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from everyrun.files.text import MAX_FILE_BYTES, read_text
from everyrun.records import InputError, did_you_mean

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20


@dataclass(frozen=True, slots=True)
class CsvRow:
    """One row: its `file:line`, and its cells by column."""

    where: str
    cells: dict[str, str]
    first: str = ""
    """The cell under the header's first column, whether or not that was asked for."""


def read_csv(path: Path, columns: Collection[str], *, others: bool = False) -> Iterator[CsvRow]:
    """The rows under the header, keyed by the names in `columns`.

    The header is the line that names the most of them, in any letter case and spacing. A column
    that is not among them is an error, unless `others` lets it be left out and it does not look
    like a misspelling.
    """
    text = read_text(path)
    csv.field_size_limit(MAX_FILE_BYTES)
    delimiter, header_line, header = _find_header(text, set(map(fold_name, columns)))
    if not header:
        problem = f"no line is a header, of the first {_HEADER_WITHIN}. Name some of:"
        raise InputError(f"{problem} {', '.join(columns)}.", str(path))
    names = _column_names(header, columns, others, f"{path}:{header_line}")

    named = {index for index, cell in enumerate(header) if cell.strip()}
    # A header of "id, name" shows that the space belongs to the delimiter, and not to the value.
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    for line, cells in _records(text, delimiter, spaced, path):
        if line <= header_line or not any(cell.strip() for cell in cells):
            continue
        if len(header) > 1 and [cells[0].lstrip("\ufeff"), *cells[1:]] == header:
            continue  # Files that were joined end to end repeat it.
        if any(cell.strip() for index, cell in enumerate(cells) if index not in named):
            raise InputError(
                f"this row has a value under no column. Put quotes around values that hold "
                f'"{delimiter}".',
                f"{path}:{line}",
            )
        cells += [""] * (len(names) - len(cells))
        known = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        yield CsvRow(f"{path}:{line}", known, cells[min(named)])


def fold_name(name: str) -> str:
    """The same for names that differ in letter case, spacing or how their accents are encoded."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def near_name(name: str, absent: Collection[str]) -> list[str]:
    """Those of the absent names that this one is probably a misspelling of."""
    return get_close_matches(fold_name(name), absent, cutoff=0.85)


def _column_names(
    header: list[str], columns: Collection[str], others: bool, where: str
) -> list[str | None]:
    known = {fold_name(name): name for name in columns}
    names = [cell if cell in columns else known.get(fold_name(cell)) for cell in header]
    absent = [name for name in columns if name not in names]
    for cell, name in zip(map(str.strip, header), names, strict=True):
        if name is None and cell and (meant := near_name(cell, absent) if others else columns):
            hint = did_you_mean(fold_name(cell), meant)
            raise InputError(f'unknown column "{cell}".{hint}', where)
        if name is not None and names.count(name) > 1:
            raise InputError(f'the column "{name}" is named twice.', where)
    return names


def _find_header(text: str, known: set[str]) -> tuple[str, int, list[str]]:
    best, found = 0, (",", 0, list[str]())
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=delimiter)
        for cells in islice(reader, _HEADER_WITHIN):
            if (score := len(known.intersection(map(fold_name, cells)))) > best:
                best, found = score, (delimiter, reader.line_num, cells)
    return found


def _records(
    text: str, delimiter: str, spaced: bool, path: Path
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=spaced, strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"a quote is not closed, or is stray ({error}).", f"{path}:{line}"
        ) from None
