"""CSV files and workbooks, as people type them and spreadsheets save them."""

import csv
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from vernier_arrow.core import limits
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief, cell_text, plain_name
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
Row = tuple[int, Sequence[str]]  # with its line number


def read_sheet(file: File, landmarks: Sequence[str]) -> Records:
    """The table under the header: the first row with a column that is named in `landmarks`."""
    wanted = set(map(plain_name, landmarks))
    if file.kind == "xlsx":
        readings: list[Callable[[], Iterator[Row]]] = [rows.__iter__ for rows in _worksheets(file)]
    else:
        text = file.text
        if "\0" in text:
            raise InputError(f"{file} is not UTF-8 text. Save it with UTF-8 encoding.")
        readings = [partial(_csv_rows, text, separator, file) for separator in _SEPARATORS]

    headers = [(_header(reading, wanted), reading) for reading in readings]
    found = [(header, reading) for header, reading in headers if header]
    if not found:
        first = next((cells for _, cells in readings[0]() if any(cells)), [])
        raise InputError(
            f"{file}: no header row has a column named {landmarks[0]!r} (the first row is "
            f"{brief(list(first))}). Name the columns in a row above the data."
        )
    if file.kind == "xlsx" and len(found) > 1:
        raise InputError(f"{file}: several sheets hold such a table. Save the right one alone.")
    (line, header), reading = max(found, key=lambda each: len(each[0][1]))
    records = _records(file, header, (row for row in reading() if row[0] > line))
    has_semicolons = file.kind == "csv" and _SEPARATORS[readings.index(reading)] == ";"
    return replace(records, semicolons=has_semicolons)


def _header(reading: Callable[[], Iterator[Row]], wanted: set[str]) -> Row | None:
    rows: list[Row] = []
    try:
        for row in islice(reading(), _TITLE_ROWS):
            if wanted.intersection(map(plain_name, row[1])):
                rows.append(row)
    except InputError:
        pass  # quotes that make no sense with this separator; the full read reports real damage
    # A title can be a landmark too, but it stands alone in its row.
    return next((row for row in rows if sum(map(bool, row[1])) > 1), rows[0] if rows else None)


def _csv_rows(text: str, separator: str, file: File) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)  # a mask's counts are one cell
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    closing = csv.reader(io.StringIO(text + "\n\n", newline=None), delimiter=separator)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
        # An unclosed quote swallows all that follows, even empty lines added after the end.
        if '"' in text and [*closing][-1]:
            raise file.damaged("CSV", "a quote is never closed")
    except csv.Error as error:
        raise file.damaged("CSV", f"line {reader.line_num}: {error}") from None


def _worksheets(file: File) -> list[list[Row]]:
    import openpyxl

    try:
        archive = ZipFile(io.BytesIO(file.data))
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > max(limits.GZIP_FREE_BYTES, limits.GZIP_RATIO * len(file.data)):
            raise InputError(f"{file} unpacks to {unpacked:,} bytes, past the limit. Use CSV.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
            return [_sheet_rows(sheet) for sheet in book.worksheets]
    except (BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise file.damaged("xlsx", error) from None


def _sheet_rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some writers record them wrongly
    rows = enumerate(sheet.values, 1)
    return [(line, [(cell_text(cell) or "").strip() for cell in cells]) for line, cells in rows]


def _records(file: File, header: Sequence[str], rows: Iterable[Row]) -> Records:
    names = [name for name in header if name]
    if len(set(names)) < len(names):
        raise InputError(f"{file} has two columns of the same name. Rename or remove one.")
    # An unnamed first column is the index that pandas writes.
    unnamed = [n for n, name in enumerate(header) if n and not name]
    lines, body = [], []
    for line, cells in rows:
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]) or any(cells[n] for n in unnamed if n < len(cells)):
            raise InputError(
                f"{file}, line {line:,}: a cell has no column name above it. "
                "Name the column, or put quotes around values that hold the separator."
            )
        lines.append(line)
        body.append(cells)

    def column(number: int) -> pa.Array:
        cells = [(row[number] or None) if number < len(row) else None for row in body]
        return pa.array(cells, pa.large_string())

    columns = {name: partial(column, number) for number, name in enumerate(header) if name}
    return Records(
        str(file), len(body), columns, lambda row: f"line {lines[row]:,}", typed_by_hand=True
    )
