"""CSV files and workbooks, as people type them and spreadsheets save them."""

import importlib.util
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import chain, islice
from types import ModuleType

import numpy as np
import pyarrow as pa

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief, plain_name, unguarded
from vernier_arrow.core.threads import may_use_threads
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.workbooks import UNCOMPUTED, read_workbook
from vernier_arrow.storage.files import File

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_WORTH_PYARROW = 300_000  # bytes; a shorter file is read before pyarrow.compute has loaded
_BLANK_IS_NULL = {"null_values": [""], "strings_can_be_null": True}
Row = tuple[int, Sequence[str]]  # with its line number
Sheet = Callable[[], Iterator[Row]]  # a worksheet, or a CSV file split at one of the separators


def read_sheet(file: File, header_names: Sequence[str]) -> Records:
    """Read the table under the header, which is the first row with one of `header_names`."""
    is_csv = file.kind == "csv"
    text = file.utf8 if is_csv else b""
    if b"\0" in text:
        raise InputError(f"{file} is not UTF-8 text.", "Save it with UTF-8 encoding.")
    sheets = [partial(_csv_rows, file, s) for s in _SEPARATORS] if is_csv else _worksheets(file)
    headers = {n: row for n, sheet in enumerate(sheets) if (row := _header(sheet, header_names))}
    if not headers:
        first = next((cells for _, cells in sheets[0]() if any(cells)), [])
        raise InputError(
            f"{file}: no header row has a column named {header_names[0]!r} (the first row is "
            f"{brief(list(first))}).",
            "Name the columns in a row above the data.",
        )
    if not is_csv and len(headers) > 1:
        raise InputError(f"{file}: several sheets hold such a table.", "Save the right one alone.")
    widest = max(headers, key=lambda n: len(headers[n][1]))
    line, header = headers[widest]
    by_row = cache(lambda: _records(file, header, (r for r in sheets[widest]() if r[0] > line)))
    separator = _SEPARATORS[widest] if is_csv else ""
    records = (
        replace(Records.from_table(table, str(file)), locate=lambda row: by_row().locate(row))
        if (table := _regular_table(text, separator, line, header))
        else by_row()
    )
    return replace(records, typed_by_hand=True, semicolons=separator == ";")


def _header(sheet: Sheet, header_names: Sequence[str]) -> Row | None:
    plain_names, rows = set(map(plain_name, header_names)), []
    # Quotes may make no sense with this separator. The full read reports real damage.
    with suppress(InputError):
        for line, cells in islice(sheet(), _TITLE_ROWS):
            if plain_names.intersection(map(plain_name, cells)):
                rows.append((line, _cleaned(cells)))
    # A title can be such a name too, but it stands alone in its row, or is merged across it.
    return next((row for row in rows if len({*row[1]} - {""}) > 1), rows[0] if rows else None)


@cache
def _csv_module() -> ModuleType:
    """Load a private instance of the CSV parser, with no limit on the length of a cell.

    A mask's counts are one cell. `csv.field_size_limit` would lift the limit for the whole process.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


def _csv_rows(file: File, separator: str) -> Iterator[Row]:
    lines = chain(io.TextIOWrapper(io.BytesIO(file.data), "utf-8-sig"), ["\n"])
    reader = _csv_module().reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, cells
    if cells:  # the empty line that was added has been swallowed
        raise InputError(
            replace(file.damaged("CSV", "a quote is never closed").finding, code="open-quote")
        )


def _regular_table(
    text: bytes, separator: str, skip: int, header: Sequence[str]
) -> pa.Table | None:
    """Parse quickly what `_records` would give. None if some row needs a closer look."""
    has_quotes = b'"' in text
    if len(text) < _WORTH_PYARROW or (has_quotes and b' "' in text) or not all(header[1:]):
        return None
    import pyarrow.compute as pc
    import pyarrow.csv as arrow_csv

    # An empty line is added, for an open quote to swallow.
    data = text + b"\n\n" if has_quotes else text
    types = dict.fromkeys(header, pa.large_string())
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=may_use_threads(), column_names=header, skip_rows=skip
            ),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=types, **_BLANK_IS_NULL),
        )
    except pa.ArrowInvalid:  # rows of uneven length
        return None
    columns = table.columns
    if has_quotes and columns[-1][-1].is_valid:
        return None
    for number, column in enumerate(columns):
        if not all(map(_is_bare, column.chunks)):
            trimmed = pc.utf8_trim_whitespace(column)
            if pc.any(pc.starts_with(trimmed, "'")).as_py():  # a formula's guard
                return None
            columns[number] = pc.if_else(pc.not_equal(trimmed, ""), trimmed, None)
    if pc.any(pc.equal(columns[-1], header[-1])).as_py():
        return None
    table = pa.table(columns, header)
    if all(column.null_count for column in columns):
        table = table.filter(reduce(pc.or_, map(pc.is_valid, columns)))
    return table.drop_columns([] if header[0] else [""])


def _is_bare(cells: pa.Array) -> bool:
    """Tell that text has no space, apostrophe or byte beyond ASCII, which are all lower as int8."""
    return bool(np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) > ord("'"))


def _worksheets(file: File) -> Sequence[Sheet]:
    return [partial(enumerate, cells, 1) for cells in read_workbook(file)]


def _records(file: File, header: Sequence[str], rows: Iterable[Row]) -> Records:
    # An unnamed first column is the index that pandas writes.
    unnamed = [n for n, name in enumerate(header) if n and not name]
    lines, body = [], []
    for line, raw in rows:
        cells = _cleaned(raw) + [""] * (len(header) - len(raw))
        if not any(cells) or cells == header:
            continue
        if UNCOMPUTED in cells:
            raise InputError(
                f"{file}, line {line:,}: a formula has no stored value.",
                "Open the workbook in a spreadsheet program and save it, or write plain values.",
                code="uncomputed-formula",
            )
        if any(cells[len(header) :]) or any(cells[n] for n in unnamed):
            raise InputError(
                f"{file}, line {line:,}: a cell has no column name above it.",
                "Name the column, or put quotes around values that hold the separator.",
                code="unnamed-column",
            )
        lines.append(line)
        body.append(cells)
    named = [n for n, name in enumerate(header) if name]
    columns = [pa.array([row[n] or None for row in body], pa.large_string()) for n in named]
    records = Records.from_table(pa.table(columns, [header[n] for n in named]), str(file))
    return replace(records, locate=lambda row: f"line {lines[row]:,}")


def _cleaned(cells: Sequence[str]) -> list[str]:
    return [unguarded(cell.strip()) if "'" in cell else cell.strip() for cell in cells]
