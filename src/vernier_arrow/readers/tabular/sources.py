"""Open any source of tabular data as records."""

import gzip
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core import limits
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief, plain_name
from vernier_arrow.core.threads import may_use_threads
from vernier_arrow.readers.tabular.frames import as_table, range_indexes, with_index
from vernier_arrow.readers.tabular.json_routes import read_json, read_json_lines
from vernier_arrow.readers.tabular.partitions import delta_table_of, read_delta
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.shards import shards_in
from vernier_arrow.readers.tabular.sheets import read_sheet
from vernier_arrow.storage.files import File, unknown_format
from vernier_arrow.storage.paths import AnyPath, is_path, open_seekable

_HEAD_BYTES = 1 << 12
_MAGIC = (b"PAR1", b"ARRO", b"\xff\xff\xff\xff")
_WRAPPERS = ("annotations", "predictions", "detections", "results", "rows", "data")


Document = Mapping[str, Any]


def name_of(source: object, role: str) -> str:
    return source.name if isinstance(source, Records) else str(as_file(source) or role)


def as_file(source: Any) -> File | None:
    return File.at(source) if isinstance(source, File) or is_path(source) else None


def open_source(
    source: Any, role: str, header_names: Sequence[str], skip: Sequence[str] = ()
) -> Records | Document:
    """Open a table as records, or a JSON object as a mapping.

    `role` names data in memory, a sheet's header is the row with one of `header_names`, and
    `skip` are columns that need not be loaded.
    """
    file = as_file(source)
    if file is None:
        return _in_memory(source, role)
    if file.path.is_dir():
        delta = delta_table_of(file.path)
        table = read_delta(file.path, delta) if delta else _joined_shards(file, skip)
        return Records.from_table(table, str(file))
    if file.kind in ("csv", "xlsx"):
        return read_sheet(file, header_names)
    if file.kind in ("parquet", "arrow"):
        return Records.from_table(read_arrow(file, skip), str(file))
    if file.kind == "lines":
        return read_json_lines(file, skip)
    return _in_memory(read_json(file, skip), str(file))


def head_of(path: AnyPath) -> str:
    """Read a file's first few thousand characters, from the first that is not blank."""
    try:
        with open_seekable(path) as source:
            stream = gzip.GzipFile(fileobj=source) if File(path).is_gzipped else source
            return bytes(stream.read(_HEAD_BYTES)).decode("utf-8-sig", "replace").lstrip()
    except (OSError, EOFError, zlib.error):
        return ""


def peek(file: File) -> Records:
    """Return a table without rows, whose columns are the names that a file begins with.

    These are all the columns of a Parquet file. In a text file they are a guess, for they include
    nested keys and the first rows' cells.
    """
    names: Iterable[str] = ()
    if file.kind == "parquet" and not file.is_gzipped:
        names = _parquet_columns(file)
    elif file.kind == "csv":
        names = re.split(r"[,;\t|\r\n]", head_of(file.path))
    elif file.kind in ("json", "lines"):
        head = head_of(file.path)
        if file.kind == "lines" or head.startswith("["):
            names = re.findall(r'"(\w+)"\s*:', head)
    return Records(str(file), 0, dict.fromkeys(map(plain_name, dict.fromkeys(names)), list))


def _parquet_columns(file: File) -> list[str]:
    import pyarrow.parquet as pq

    try:
        with open_seekable(file.path) as source:
            schema = pq.read_schema(source)
    except (pa.ArrowException, OSError) as error:
        raise file.damaged("Parquet", error) from None
    return [*schema.names, *range_indexes(schema)]


def open_records(
    source: Any, role: str, header_names: Sequence[str], skip: Sequence[str] = ()
) -> Records:
    return as_records(open_source(source, role, header_names, skip), name_of(source, role))


def as_records(opened: Records | Document, name: str) -> Records:
    """Find a document's table: its list of records, or its equally long lists as columns."""
    if isinstance(opened, Records):
        return opened
    columns = {str(k): v.tolist() if hasattr(v, "tolist") else v for k, v in opened.items()}
    lengths = {len(values) if isinstance(values, list) else None for values in columns.values()}
    if len(columns) > 1 and len(lengths) == 1 and None not in lengths and not is_coco(opened):
        return Records(name, lengths.pop() or 0, {k: v.copy for k, v in columns.items()})
    for key in _WRAPPERS:
        if (part := section(opened, key, name)) is not None:
            return part
    raise unknown_format(name, f"it is an object with the keys {brief(list(opened))}")


def is_coco(document: Document) -> bool:
    return "annotations" in (plain_name(key) for key in document if isinstance(key, str))


def is_coco_object(source: object) -> bool:
    return isinstance(getattr(source, "dataset", None), Mapping) and hasattr(source, "anns")


def section(document: Document, key: str, name: str) -> Records | None:
    """Return one of a document's lists of records, if it has that key."""
    part = next(
        (value for spelling, value in document.items() if plain_name(spelling) == key), None
    )
    if part is None:
        return None
    records = part if isinstance(part, Records) else _in_memory(part, name)
    if not isinstance(records, Records):
        raise InputError(f"{name}: {key} must be a list of objects, not {brief(part)}.")
    return replace(records, locate=lambda row: f"record {row + 1:,} of {key}")


def _in_memory(source: Any, name: str) -> Records | Document:
    if isinstance(source, Records | Mapping):
        return source
    if is_coco_object(source):
        document: Document = source.dataset
        return document
    if isinstance(source, list | tuple):
        return Records.from_rows(source, name)
    if isinstance(source, np.ndarray) and source.ndim == 2 and source.shape[1] == 7:
        names = ["image_id", "x", "y", "w", "h", "score", "category_id"]  # as pycocotools has it
        return Records.from_table(pa.table(list(source.T), names), name)
    try:
        table = as_table(source, name)
    except InputError:
        if not hasattr(source, "reset_index"):
            raise
        # A pandas frame whose cells are matrices or tensors.
        return Records.from_rows(source.reset_index().to_dict("records"), name)
    if table is None:
        raise InputError(
            f"{name}: expected a path, a table, a frame or a list of records, not {brief(source)}."
        )
    return Records.from_table(with_index(table), name)


def _joined_shards(folder: File, skip: Sequence[str]) -> pa.Table:
    tables = [read_arrow(File(path), skip) for path in shards_in(folder.path)]
    if sum(map(len, tables)) > limits.ROWS:
        raise InputError(
            f"{folder} has more than {limits.ROWS:,} rows, the limit.", "Split it.", "limit"
        )
    try:
        return pa.concat_tables([*filter(len, tables)] or tables[:1], promote_options="permissive")
    except pa.ArrowException as error:
        problem = f"{folder}: the shards' columns differ ({error})."
        raise InputError(problem, "Write them all with one schema.") from None


def read_arrow(file: File, skip: Sequence[str] = ()) -> pa.Table:
    """Read a Parquet or Arrow IPC file. Embedded images are never loaded."""
    is_cut_short = False
    try:
        in_memory = file.is_gzipped or "data" in vars(file) or not file.path.is_file()
        with pa.BufferReader(file.data) if in_memory else open_seekable(file.path) as source:
            head, size = source.read(6), source.size()
            tail = source.read_at(min(size, 6), max(size - 6, 0))
            is_cut_short = (head.startswith(_MAGIC) or not head) and not tail.endswith(
                (b"PAR1", b"ARROW1")
            )
            source.seek(0)
            if file.kind == "parquet":
                return with_index(_read_parquet(source, file, skip))
            open_ipc = pa.ipc.open_file if head == b"ARROW1" else pa.ipc.open_stream
            table = open_ipc(source).read_all()
            table.validate(full=True)
            return with_index(table)
    except (pa.ArrowException, OSError) as error:
        raise file.damaged(file.kind.title(), str(error).splitlines()[0], is_cut_short) from None


def _read_parquet(source: pa.NativeFile, file: File, skip: Sequence[str]) -> pa.Table:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(source)
    if parquet.metadata.num_rows > limits.ROWS:
        raise InputError(
            f"{file} has more than {limits.ROWS:,} rows, the limit.", "Split it.", "limit"
        )
    leaves = [leaf.path for leaf in parquet.schema]
    unwanted = {"bytes", *skip}
    needed = [leaf for leaf in leaves if not unwanted.intersection(leaf.split("."))]
    return parquet.read(needed if needed != leaves else None, use_threads=may_use_threads())
