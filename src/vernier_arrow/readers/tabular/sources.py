"""Open any source of tabular data as records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from vernier_arrow.core import limits
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief, plain_name
from vernier_arrow.kernel.threads import may_use_threads
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sheets import read_sheet
from vernier_arrow.storage.files import File, too_deep
from vernier_arrow.storage.paths import is_path, open_seekable

_Rows = list[dict[str, msgspec.Raw]]
_NULL = msgspec.Raw(b"null")
_WRAPPERS = ("annotations", "predictions", "detections", "results", "rows", "data")


class _Coco(msgspec.Struct):
    images: _Rows
    annotations: _Rows
    categories: _Rows


# Fields stay undecoded text until they are asked for: boxes do not pay for masks.
_UNDECODED = msgspec.json.Decoder(_Rows | _Coco)
Document = Mapping[str, Any]


def name_of(source: object, role: str) -> str:
    return source.name if isinstance(source, Records) else str(as_file(source) or role)


def as_file(source: Any) -> File | None:
    return File.at(source) if isinstance(source, File) or is_path(source) else None


def open_source(
    source: Any, role: str, landmarks: Sequence[str], skip: Sequence[str] = ()
) -> Records | Document:
    """A table as records, or a JSON object as a mapping.

    `role` names data in memory, `landmarks` are columns by which a sheet's header is found, and
    `skip` are columns that need not be loaded.
    """
    file = as_file(source)
    if file is None:
        return _in_memory(source, role)
    if file.kind in ("csv", "xlsx"):
        return read_sheet(file, landmarks)
    if file.kind in ("parquet", "arrow"):
        return Records.from_table(read_arrow(file, skip), str(file))
    if file.kind == "lines":
        return _json_lines(file)
    document = file.json(_UNDECODED)
    if isinstance(document, _Coco):
        parts = msgspec.structs.asdict(document)
        return {key: _undecoded_records(rows, file) for key, rows in parts.items()}
    first = next(filter(None, document), None) if isinstance(document, list) else None
    if isinstance(first, dict) and isinstance(next(iter(first.values())), msgspec.Raw):
        return _undecoded_records(document, file)
    return _in_memory(document, str(file))


def open_records(
    source: Any, role: str, landmarks: Sequence[str], skip: Sequence[str] = ()
) -> Records:
    return as_records(open_source(source, role, landmarks, skip), name_of(source, role))


def as_records(opened: Records | Document, name: str) -> Records:
    """A document's table: its list of records, or its equally long lists as columns."""
    if isinstance(opened, Records):
        return opened
    columns = {str(k): v.tolist() if hasattr(v, "tolist") else v for k, v in opened.items()}
    lengths = {len(values) if isinstance(values, list) else None for values in columns.values()}
    if len(columns) > 1 and len(lengths) == 1 and None not in lengths and not is_coco(opened):
        return Records(name, lengths.pop() or 0, {k: v.copy for k, v in columns.items()})
    for key in _WRAPPERS:
        if (part := section(opened, key, name)) is not None:
            return part
    raise InputError(
        f"{name}: expected a list of records, but found an object with the keys "
        f"{brief(list(opened))}.",
        "Check that this is the right file.",
    )


def is_coco(document: Document) -> bool:
    return "annotations" in map(plain_name, document)


def section(document: Document, key: str, name: str) -> Records | None:
    """One of a document's lists of records."""
    part = next((value for own, value in document.items() if plain_name(own) == key), None)
    if part is None:
        return None
    records = part if isinstance(part, Records) else _in_memory(part, name)
    if not isinstance(records, Records):
        raise InputError(f"{name}: {key} must be a list of objects, not {brief(part)}.")
    return replace(records, locate=lambda row: f"record {row + 1:,} of {key}")


def _in_memory(source: Any, name: str) -> Records | Document:
    if isinstance(source, Records | Mapping):
        return source
    if isinstance(source, list | tuple):
        return Records.from_rows(source, name)
    if isinstance(source, np.ndarray) and source.ndim == 2 and source.shape[1] == 7:
        names = ["image_id", "x", "y", "w", "h", "score", "category_id"]  # as pycocotools has it
        return Records.from_table(pa.table(list(source.T), names), name)
    table = as_table(source, name)
    if table is None:
        raise InputError(
            f"{name}: expected a path, a table, a frame or a list of records, not {brief(source)}."
        )
    return Records.from_table(table, name)


def as_table(source: Any, name: str) -> pa.Table | None:
    """Anything with the Arrow PyCapsule interface as a table; None for anything else."""
    if isinstance(source, pa.Table):
        return source
    if not hasattr(source, "__arrow_c_stream__") and not hasattr(source, "__arrow_c_array__"):
        return None
    try:
        return pa.table(source)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"{name} cannot be converted to Arrow ({error}).", "Give each column a single type."
        ) from None


def _json_lines(file: File) -> Records:
    lines = file.text.split("\n")
    filled = [n for n, line in enumerate(lines) if line.strip()]
    try:
        rows = [msgspec.json.decode(lines[n]) for n in filled]
    except (msgspec.DecodeError, RecursionError):
        rows = [file.parse(lines[n].rstrip(), n + 1) for n in filled]
    return Records.from_rows(rows, str(file), lambda row: f"line {filled[row] + 1:,}")


def _undecoded_records(rows: _Rows, file: File) -> Records:
    def decode(key: str) -> Any:
        text = b",".join([row.get(key, _NULL) for row in rows])
        try:
            return msgspec.json.decode(b"[%b]" % text)
        except RecursionError:
            raise too_deep(str(file)) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise file.damaged("JSON", f"field {key!r}: {error}") from None

    records = Records.from_rows(rows, str(file))
    return replace(records, columns={key: partial(decode, key) for key in records.columns})


def read_arrow(file: File, skip: Sequence[str] = ()) -> pa.Table:
    """A Parquet or Arrow IPC file. Embedded images are never loaded."""
    try:
        in_memory = file.is_gzipped or "data" in vars(file) or not file.path.is_file()
        with pa.BufferReader(file.data) if in_memory else open_seekable(file.path) as source:
            if file.kind == "parquet":
                return _read_parquet(source, file, skip)
            is_stream = source.read(6) != b"ARROW1"
            source.seek(0)
            table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source).read_all()
            table.validate(full=True)
            return table
    except (pa.ArrowException, OSError) as error:
        raise file.damaged(file.kind.title(), str(error).splitlines()[0]) from None


def _read_parquet(source: pa.NativeFile, file: File, skip: Sequence[str]) -> pa.Table:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(source)
    if parquet.metadata.num_rows > limits.ROWS:
        raise InputError(f"{file} has more than {limits.ROWS:,} rows, the limit.", "Split it.")
    leaves = [leaf.path for leaf in parquet.schema]
    unwanted = {"bytes", *skip}
    needed = [leaf for leaf in leaves if not unwanted.intersection(leaf.split("."))]
    return parquet.read(needed if needed != leaves else None, use_threads=may_use_threads())
