"""CSV files as spreadsheets save them: any delimiter, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from everyrun.files.text import MAX_FILE_BYTES, read_text
from everyrun.records import InputError, did_you_mean

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20


@dataclass(frozen=True, slots=True)
class CsvRow:
    where: str
    cells: dict[str, str]


def read_csv(path: Path, columns: Collection[str], *, others: bool = False) -> Iterator[CsvRow]:
    """The rows under the header, keyed by the names in `columns`.

    The header is the line that names the most of them, in any letter case and spacing. A column
    that is not among them is an error, unless `others` lets it be left out.
    """
    text = read_text(path)
    csv.field_size_limit(MAX_FILE_BYTES)
    known = {_fold(name): name for name in columns}
    delimiter, header_line, header = _find_header(text, known)
    where = f"{path}:{header_line}"
    names = [known.get(_fold(cell)) for cell in header]
    if not any(names):
        raise InputError(f"no line is a header. Name some of: {', '.join(columns)}.", str(path))
    for cell, name in zip(header, names, strict=True):
        if name is None and cell.strip() and not others:
            hint = did_you_mean(cell.strip(), columns)
            raise InputError(f'unknown column "{cell.strip()}".{hint}', where)
        if name is not None and names.count(name) > 1:
            raise InputError(f'the column "{name}" is named twice.', where)

    named = {index for index, cell in enumerate(header) if cell.strip()}
    # A header of "id, name" shows that the space belongs to the delimiter, and not to the value.
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    for line, cells in _records(text, delimiter, spaced, path):
        if line <= header_line or not any(cell.strip() for cell in cells):
            continue
        if any(cell.strip() for index, cell in enumerate(cells) if index not in named):
            raise InputError(
                f"this row has a value under no column. Put quotes around values that hold "
                f'"{delimiter}".',
                f"{path}:{line}",
            )
        cells += [""] * (len(names) - len(cells))
        yield CsvRow(f"{path}:{line}", {n: c for n, c in zip(names, cells, strict=False) if n})


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _find_header(text: str, known: Collection[str]) -> tuple[str, int, list[str]]:
    best, found = 0, (",", 0, list[str]())
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=delimiter)
        for cells in islice(reader, _HEADER_WITHIN):
            if (score := len({_fold(cell) for cell in cells} & set(known))) > best:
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
