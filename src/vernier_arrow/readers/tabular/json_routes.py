"""Every way in which JSON is parsed. Each exists because it is the quickest for its input.

| route               | for                          | how                                         |
|---------------------|------------------------------|---------------------------------------------|
| `like_records`      | a long list of one layout    | numpy and Arrow; no object for a record     |
| `_structs`          | a list, or COCO's document   | msgspec; all but numbers wait until needed  |
| `_like_lines`       | JSON Lines of the same types | pyarrow                                     |
| `values_on_threads` | a nested field, as polygons  | pyarrow, free of the interpreter lock       |

Each gives up on anything unusual. Text that msgspec refuses goes to the standard parser
(`File.parse`), which says where the damage is.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import blocks
from vernier_arrow.core.threads import cached_for_one, in_parallel, may_use_threads
from vernier_arrow.readers.tabular.like_records import like_records
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File, too_deep

_LONG_BYTES = 2 << 20  # a shorter list is parsed before pyarrow.compute has loaded
_LONG_LINES_BYTES = 1 << 18
_SAMPLE_BYTES, _SAMPLE_RECORDS = 1 << 17, 50
_THREAD_PIECE_BYTES = 1 << 16
_PIECES_PER_TASK = 24
_LIST = re.compile(rb"\s*\[")
_ANNOTATIONS = re.compile(rb'"annotations"\s*:\s*\[')
_BEFORE_RECORD = re.compile(r"[\s,]*(?=\{)")
_Listing = list[dict[str, msgspec.Raw]]
_NULL = msgspec.Raw(b"null")
_PLAIN = msgspec.json.Decoder(dict[str, Any] | list[Any])
_UNUSUAL = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)


def read_json(file: File, skip: Collection[str] = ()) -> Any:
    """Parse a document. The fields in `skip` need not be loaded."""
    if len(file.data) >= _LONG_BYTES and (table := like_records(file.data, skip)):
        return Records.from_table(table, str(file))
    with suppress(*_UNUSUAL):
        if (document := _structs(file)) is not None:
            return document
    return file.json(_PLAIN)


def first_keys(data: bytes) -> list[str]:
    """List the keys of the first records, if the text begins as a list of records."""
    opening = _LIST.match(data)
    return [*_first_fields(data, opening.end())] if opening else []


def _first_fields(data: bytes, start: int) -> dict[str, bool]:
    """List the keys of a list's first few records, and whether each holds more than numbers."""
    text, place = data[start : start + _SAMPLE_BYTES].decode(errors="replace"), 0
    fields: dict[str, bool] = {}
    with suppress(ValueError, RecursionError):  # the sample ends inside a record
        for _ in range(_SAMPLE_RECORDS):
            if not (gap := _BEFORE_RECORD.match(text, place)):
                break
            record, place = json.JSONDecoder().raw_decode(text, gap.end())
            for key, value in record.items():
                inner = value[0] if isinstance(value, list) and value else None
                may_wait = isinstance(value, dict | str) or isinstance(inner, list | dict | str)
                fields[key] = fields.get(key, False) or may_wait
    return fields


def _structs(file: File) -> Records | dict[str, Any] | None:
    """Parse a list of records or COCO's document, if no record has a key that the first ones lack.

    Only numbers are decoded at once. So boxes do not pay for masks, and text that nobody asks for
    may be in any encoding.
    """
    data = file.data
    opening = _LIST.match(data) or _ANNOTATIONS.match(data, max(data.find(b'"annotations"'), 0))
    if not opening or not (fields := _first_fields(data, opening.end())):
        return None
    names = {f"field{number}": key for number, key in enumerate(fields)}
    members = [
        (name, msgspec.Raw, _NULL) if fields[key] else (name, Any, None)
        for name, key in names.items()
    ]
    try:
        record = msgspec.defstruct(
            "Record", members, rename=names, gc=False, forbid_unknown_fields=True
        )
    except ValueError:  # a key holds a quote or a control character
        return None
    rows_type: Any = list[record]  # type: ignore[valid-type]

    def records(rows: list[Any]) -> Records:
        loads = {key: partial(_attributes, rows, name) for name, key in names.items()}
        columns = {k: UndecodedField(v, k, file) if fields[k] else v for k, v in loads.items()}
        return Records(str(file), len(rows), columns)

    if opening.re is _LIST:
        return records(msgspec.json.decode(data, type=rows_type))
    sections = [("images", _Listing), ("categories", _Listing), ("annotations", rows_type)]
    parts = msgspec.structs.asdict(
        msgspec.json.decode(data, type=msgspec.defstruct("Coco", sections))
    )
    annotations = records(parts.pop("annotations"))
    return {key: _undecoded(rows, file) for key, rows in parts.items()} | {
        "annotations": annotations
    }


def _attributes(rows: list[Any], name: str) -> list[Any]:
    return list(map(attrgetter(name), rows))


def _undecoded(rows: _Listing, file: File) -> Records:
    def cells(key: str) -> list[msgspec.Raw]:
        return [row.get(key, _NULL) for row in rows]

    keys = dict.fromkeys(chain.from_iterable(rows))
    return Records(
        str(file), len(rows), {k: UndecodedField(partial(cells, k), k, file) for k in keys}
    )


def read_json_lines(file: File, skip: Collection[str] = ()) -> Records:
    is_long = len(file.data) >= _LONG_LINES_BYTES
    if table := is_long and (like_records(file.data, skip, by_line=True) or _like_lines(file.data)):
        return replace(Records.from_table(table, str(file)), locate=lambda row: f"line {row + 1:,}")
    lines = file.text.split("\n")
    filled = [n for n, line in enumerate(lines) if line.strip()]
    try:
        rows = [msgspec.json.decode(lines[n]) for n in filled]
    except (msgspec.DecodeError, RecursionError):
        rows = [file.parse(lines[n].rstrip(), n + 1) for n in filled]
    return Records.from_rows(rows, str(file), lambda row: f"line {filled[row] + 1:,}")


def _like_lines(data: bytes) -> pa.Table | None:
    """Parse a long file. None unless each line is one record, of the first records' types."""
    import pyarrow.json as arrow_json

    characters = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(characters[:-1] == ord("\n")) + 1)
    if (characters[starts] != ord("{")).any():
        return None
    try:
        first = msgspec.json.Decoder().decode_lines(data[: data.find(b"\n", _SAMPLE_BYTES)])
        # Left to infer the types, pyarrow would take some text for dates.
        schema = pa.schema(pa.infer_type(first))
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=may_use_threads()),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)  # its text may not be UTF-8
    except (pa.ArrowException, ValueError, TypeError, OverflowError, RecursionError):
        return None
    return table if len(table) == len(starts) else None


@dataclass(frozen=True)
class UndecodedField:
    """Loads a column of records whose values are still JSON text."""

    cells: Callable[[], list[msgspec.Raw]]
    key: str
    file: File

    @cached_for_one
    def _values(self) -> Any:
        return self.decoded(self.cells())

    def __call__(self) -> Any:
        return self._values

    def decoded(self, cells: Iterable[msgspec.Raw]) -> Any:
        try:
            return msgspec.json.decode(b"[%b]" % b",".join(cells))
        except RecursionError:
            raise too_deep(str(self.file)) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            self.file.json()  # it names another encoding as the cause
            raise self.file.damaged("JSON", f"field {self.key!r}: {error}") from None


def values_on_threads(cells: Sequence[msgspec.Raw], kind: pa.DataType) -> pa.Array | None:
    """Parse undecoded values; None unless all are of this kind."""
    import pyarrow.json as arrow_json

    schema = pa.schema({"list": pa.list_(kind)})
    strictly = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))

    def parse(pieces: list[slice]) -> pa.Array:
        text = b"".join(b'{"list":[%b]}\n' % b",".join(cells[piece]) for piece in pieces)
        at_once = arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        (parsed,) = arrow_json.read_json(pa.BufferReader(text), at_once, strictly)["list"].chunks
        return parsed.values

    pieces = blocks(lengths, _THREAD_PIECE_BYTES)
    tasks = iter(lambda: list(islice(pieces, _PIECES_PER_TASK)), [])
    try:
        values = pa.concat_arrays([*in_parallel(parse, tasks, size=int(lengths.sum()) // 64)])
    except (ValueError, TypeError, OverflowError):
        return None
    return None if values.null_count else values
