"""CSV files and workbooks, as people type them and spreadsheets save them."""

import csv
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice, zip_longest
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from vernier_arrow.core.arrow import is_null, to_numpy
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief, cell_text, plain_name
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File, unpacked_limit
from vernier_arrow.writers.spreadsheets import unguarded

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_EVERY_LINE = {"newlines_in_values": True, "ignore_empty_lines": False}
Row = tuple[int, Sequence[str]]  # with its line number
Sheet = Callable[[], Iterator[Row]]  # a worksheet, or a CSV file split at one of the separators


def read_sheet(file: File, landmarks: Sequence[str]) -> Records:
    """The table under the header: the first row with a column that is named in `landmarks`."""
    is_csv = file.kind == "csv"
    text = file.text if is_csv else ""
    if "\0" in text:
        raise InputError(f"{file} is not UTF-8 text.", "Save it with UTF-8 encoding.")
    sheets = [partial(_csv_rows, file, s) for s in _SEPARATORS] if is_csv else _worksheets(file)
    headers = {n: row for n, sheet in enumerate(sheets) if (row := _header(sheet, landmarks))}
    if not headers:
        first = next((cells for _, cells in sheets[0]() if any(cells)), [])
        raise InputError(
            f"{file}: no header row has a column named {landmarks[0]!r} (the first row is "
            f"{brief(list(first))}).",
            "Name the columns in a row above the data.",
        )
    if not is_csv and len(headers) > 1:
        raise InputError(f"{file}: several sheets hold such a table.", "Save the right one alone.")
    widest = max(headers, key=lambda n: len(headers[n][1]))
    line, header = headers[widest]
    body = cache(lambda: [row for row in sheets[widest]() if row[0] > line])
    separator = _SEPARATORS[widest] if is_csv else None
    columns = _regular_columns(text, separator, line, len(header)) if separator else None
    records = _records(file, header, columns or _columns(body(), len(header)), body)
    return replace(records, typed_by_hand=True, semicolons=separator == ";")


def _header(sheet: Sheet, landmarks: Sequence[str]) -> Row | None:
    wanted, rows = set(map(plain_name, landmarks)), []
    # Quotes may make no sense with this separator. The full read reports real damage.
    with suppress(InputError):
        for line, cells in islice(sheet(), _TITLE_ROWS):
            if wanted.intersection(map(plain_name, cells)):
                rows.append((line, [unguarded(cell.strip()) for cell in cells]))
    # A title can be a landmark too, but it stands alone in its row.
    return next((row for row in rows if sum(map(bool, row[1])) > 1), rows[0] if rows else None)


def _csv_rows(file: File, separator: str) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)  # a mask's counts are one cell
    lines = chain(io.TextIOWrapper(io.BytesIO(file.data), "utf-8-sig"), ["\n"])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, cells
    if cells:  # the empty line that was added has been swallowed
        raise file.damaged("CSV", "a quote is never closed")


def _regular_columns(text: str, separator: str, skip: int, width: int) -> list[pa.Array] | None:
    """None for what pyarrow cannot split: uneven rows, a space before a quote, an open quote."""
    if ' "' in text:
        return None
    types = {str(number): pa.large_string() for number in range(width)}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text.encode() + b"\n\n"),
            arrow_csv.ReadOptions(column_names=list(types), skip_rows=skip, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, **_EVERY_LINE),
            arrow_csv.ConvertOptions(column_types=types),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    return None if columns[-1][-1].as_py() else columns


def _columns(rows: Iterable[Row], width: int) -> list[pa.Array]:
    padded = zip_longest([""] * width, *(cells for _, cells in rows), fillvalue="")
    return [pa.array(column[1:], pa.large_string()) for column in padded]


def _worksheets(file: File) -> Sequence[Sheet]:
    import openpyxl

    try:
        unpacked = sum(member.file_size for member in ZipFile(io.BytesIO(file.data)).infolist())
        if unpacked > unpacked_limit(file.data):
            raise InputError(f"{file} unpacks to {unpacked:,} bytes, past the limit.", "Use CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
            return [_sheet_rows(sheet).__iter__ for sheet in book.worksheets]
    except (BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise file.damaged("xlsx", error) from None


def _sheet_rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some writers record them wrongly
    return [(n, [cell_text(cell) or "" for cell in row]) for n, row in enumerate(sheet.values, 1)]


def _cleaned(cells: pa.Array) -> pa.Array:
    """Without stray spaces and formula guards; null where blank."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pa.array(map(unguarded, cells.to_pylist()), cells.type)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _records(
    file: File, header: Sequence[str], columns: list[pa.Array], body: Callable[[], list[Row]]
) -> Records:
    """`body` is read only to give a message its line number."""
    cleaned = [(name or "", _cleaned(cells)) for name, cells in zip_longest(header, columns)]
    named = [(name, cells) for name, cells in cleaned if name]
    table = pa.table([cells for _, cells in named], [name for name, _ in named])
    records = replace(
        Records.from_table(table, str(file)), locate=lambda row: f"line {body()[row][0]:,}"
    )
    # An unnamed first column is the index that pandas writes.
    records.refuse(
        np.any([~is_null(cells) for name, cells in cleaned[1:] if not name], axis=0),
        "a cell has no column name above it. "
        "Name the column, or put quotes around values that hold the separator.",
    )
    is_empty = np.all([is_null(cells) for _, cells in cleaned], axis=0)
    is_header = np.all([to_numpy(pc.equal(c.fill_null(""), name)) for name, c in cleaned], axis=0)
    return records.take(np.flatnonzero(~is_empty & ~is_header))
