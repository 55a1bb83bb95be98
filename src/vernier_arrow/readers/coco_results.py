"""The quick route for the commonest large input: a COCO results list of boxes."""

import re
from collections.abc import Iterator
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa

from vernier_arrow.kernel.segments import Array
from vernier_arrow.readers import fields
from vernier_arrow.readers.files import File
from vernier_arrow.readers.records import Records
from vernier_arrow.tables import from_numpy

_PIECE_BYTES = 1 << 17
_CLASS_NAME = re.compile(rb'"(?:%b)"\s*:\s*"' % "|".join(fields.CLASS_NAME).encode())
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*(?=\{)")


class _Result(msgspec.Struct, gc=False):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float
    file_name: str | None = None


_DECODER = msgspec.json.Decoder(list[_Result])


def read_box_results(file: File) -> Records | None:
    """The records, or None unless every one has exactly the standard types."""
    if _CLASS_NAME.search(file.data, 0, _PIECE_BYTES):
        return None  # names outrank numbers, and are not read here
    parts: list[list[Array]] = []
    file_names: list[str | None] = []
    try:
        for piece in _pieces(file.data):
            rows = _DECODER.decode(piece)
            parts.append(_columns(rows))
            # Names are needed from every record or not at all, and the first record says which.
            if rows and (file_names or (len(parts) == 1 and rows[0].file_name)):
                file_names += [row.file_name for row in rows]
    except (msgspec.DecodeError, OverflowError, RecursionError, UnicodeDecodeError):
        return None
    image, category, boxes, score = (
        from_numpy(np.concatenate(c)) for c in zip(*parts, strict=True)
    )
    columns = {
        "image_id": image,
        "category_id": category,
        "bbox": pa.FixedSizeListArray.from_arrays(boxes, 4),
        "score": score,
    }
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


def _columns(rows: list[_Result]) -> list[Array]:
    n = len(rows)
    return [
        np.fromiter([row.image_id for row in rows], np.int64, n),
        np.fromiter([row.category_id for row in rows], np.int64, n),
        np.fromiter(chain.from_iterable([row.bbox for row in rows]), np.float64, 4 * n),
        np.fromiter([row.score for row in rows], np.float64, n),
    ]
