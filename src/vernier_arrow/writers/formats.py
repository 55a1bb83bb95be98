"""A table as the bytes of each output format. Equal tables give equal bytes."""

import csv
import io
import re

import pyarrow as pa

from vernier_arrow.writers.display import display
from vernier_arrow.writers.documents import table_document, to_json
from vernier_arrow.writers.text import latex, markdown, terminal_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def render(table: pa.Table, format_name: str, width: int | None = None) -> bytes:
    match format_name:
        case "text":
            return terminal_text(display(table), width).encode()
        case "markdown":
            return markdown(display(table, for_paper=True)).encode()
        case "latex":
            return latex(display(table, for_paper=True)).encode()
        case "json":
            return to_json(table_document(table))
        case "csv":
            return _csv(table)
        case "parquet":
            return parquet_bytes(table)
        case "arrow":
            return _arrow(table)
    raise AssertionError(format_name)


def parquet_bytes(table: pa.Table, **options: object) -> bytes:
    import pyarrow.parquet as pq

    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def _arrow(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _csv(table: pa.Table) -> bytes:
    sink = io.StringIO()
    writer = csv.writer(sink)
    writer.writerow(map(_spreadsheet_cell, table.schema.names))
    for batch in table.to_batches(1 << 16):
        columns = (map(_spreadsheet_cell, column.to_pylist()) for column in batch.columns)
        writer.writerows(zip(*columns, strict=True))
    return sink.getvalue().encode()


def _spreadsheet_cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value
