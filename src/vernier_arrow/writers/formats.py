"""A table as the bytes of each output format. Equal tables give equal bytes."""

import io
from collections.abc import Callable

import pyarrow as pa

from vernier_arrow.writers.display import display
from vernier_arrow.writers.documents import table_document, to_json
from vernier_arrow.writers.spreadsheets import csv_bytes
from vernier_arrow.writers.text import latex, markdown, terminal_text


def render(table: pa.Table, format_name: str, width: int | None = None) -> bytes:
    writers: dict[str, Callable[[pa.Table], bytes]] = {
        "text": lambda table: terminal_text(display(table), width).encode(),
        "markdown": lambda table: markdown(display(table, for_paper=True)).encode(),
        "latex": lambda table: latex(display(table, for_paper=True)).encode(),
        "json": lambda table: to_json(table_document(table)),
        "csv": csv_bytes,
        "parquet": parquet_bytes,
        "arrow": _arrow,
    }
    return writers[format_name](table)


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
