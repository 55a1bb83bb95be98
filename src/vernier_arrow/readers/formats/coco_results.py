"""The quick route for the commonest large input: a COCO results list of boxes or masks."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrow import from_numpy
from vernier_arrow.core.canonical import Dataset
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.columns import Request, object_rows
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File

_PIECE_BYTES = 1 << 17
_CLASS_NAME = re.compile(rb'"(?:%b)"\s*:\s*"' % "|".join(fields.CLASS_NAME).encode())
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*(?=\{)")
_Box = tuple[float, float, float, float]


class _Result(msgspec.Struct, gc=False, kw_only=True):
    image_id: int
    category_id: int
    score: float
    file_name: str | None = None


class _BoxResult(_Result, gc=False):
    bbox: _Box


class _Compressed(msgspec.Struct, gc=False):
    size: tuple[int, int]
    counts: str


# Any other field might be a box under another name, which would set the detection's area.
class _MaskResult(_Result, gc=False, forbid_unknown_fields=True):
    segmentation: _Compressed


class _BoxAndMaskResult(_BoxResult, gc=False):
    segmentation: _Compressed


_FORMS: dict[str, tuple[Any, ...]] = {
    "bbox": (list[_BoxResult],),
    "segmentation": (list[_BoxAndMaskResult], list[_MaskResult]),
}


def read_coco_results(request: Request) -> Dataset | None:
    """None unless every record has exactly the standard types."""
    if request.is_truth or request.folder or (file := request.file) is None or file.kind != "json":
        return None
    if _CLASS_NAME.search(file.data, 0, _PIECE_BYTES):
        return None  # names outrank numbers, and are not read here
    for form in _FORMS.get(request.geometry.column, ()):
        try:
            records = _read(file, msgspec.json.Decoder(form))
        except (msgspec.DecodeError, OverflowError, RecursionError, UnicodeDecodeError):
            continue
        return Dataset(object_rows(records, request))
    return None


def _read(file: File, decoder: msgspec.json.Decoder[Any]) -> Records:
    parts: list[dict[str, pa.Array]] = []
    file_names: list[str | None] = []
    for piece in _pieces(file.data):
        rows = decoder.decode(piece)
        parts.append(_columns(rows))
        # Names are needed from every record or not at all, and the first record says which.
        if rows and (file_names or (len(parts) == 1 and rows[0].file_name)):
            file_names += [row.file_name for row in rows]
    columns = {name: pa.concat_arrays([part.pop(name) for part in parts]) for name in [*parts[0]]}
    if file_names:
        columns["file_name"] = pa.array(file_names, pa.large_string())
    return Records.from_table(pa.table(columns), str(file))


def _pieces(data: bytes) -> Iterator[bytes]:
    """The list as short lists, whose objects stay in cache and never fill memory.

    A cut inside a string or a nested value leaves its piece invalid, so it cannot be misread.
    """
    start, opening, view = 0, b"", memoryview(data)
    while cut := _BETWEEN_RECORDS.search(data, start + _PIECE_BYTES):
        yield b"".join((opening, view[start : cut.start()], b"}]"))
        start, opening = cut.end(), b"["
    yield opening + data[start:]


def _columns(rows: list[Any]) -> dict[str, pa.Array]:
    def numbers(values: list[Any], kind: type) -> pa.Array:
        return from_numpy(np.fromiter(values, kind, len(values)))

    def lists(values: list[Any], kind: type, size: int) -> pa.Array:
        flat: Any = np.fromiter(chain.from_iterable(values), kind, size * len(values))
        return pa.FixedSizeListArray.from_arrays(from_numpy(flat), size)

    columns = {
        "image_id": numbers([row.image_id for row in rows], np.int64),
        "category_id": numbers([row.category_id for row in rows], np.int64),
        "score": numbers([row.score for row in rows], np.float64),
    }
    if rows and hasattr(rows[0], "bbox"):
        columns["bbox"] = lists([row.bbox for row in rows], np.float64, 4)
    if rows and hasattr(rows[0], "segmentation"):
        sizes = lists([row.segmentation.size for row in rows], np.int64, 2)
        counts = pa.array([row.segmentation.counts for row in rows], pa.large_string())
        columns["segmentation"] = pa.StructArray.from_arrays([sizes, counts], ["size", "counts"])
    return columns
