"""COCO files as columns, without making a dict of each annotation.

`readers/` works out what a file means. Here nothing may be interpreted: a file is read just as
`json.load` would have it, or else not at all.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from vernier_arrow.core.arrays import Array

Columns = dict[str, Array]  # named as an annotation's keys are

_UNUSUAL = (msgspec.DecodeError, OverflowError, UnicodeDecodeError)
_PIECE_BYTES = 1 << 17
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*(?=\{)")


class _Placed(msgspec.Struct, gc=False):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]


class _Object(_Placed, gc=False):
    id: int
    area: float
    iscrowd: int


class _Detection(_Placed, gc=False):
    score: float
    caption: msgspec.UnsetType = msgspec.UNSET  # `loadRes` treats a file of captions differently


def parse(data: bytes | msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(data)
    except _UNUSUAL:
        return json.loads(bytes(data))  # which also takes NaN, and raises what callers expect


def read_truth(data: bytes) -> tuple[dict[str, Any], bytes, Columns] | None:
    """The document with its annotations left out, their text, and their columns."""
    try:
        sections = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        text = sections.get("annotations", b"")
        objects = msgspec.json.decode(text, type=list[_Object])
        columns = _placed(objects) | {
            "id": _array([own.id for own in objects], np.int64),
            "area": _array([own.area for own in objects], np.float64),
            "iscrowd": _array([own.iscrowd for own in objects], np.int64),
        }
    except _UNUSUAL:
        return None
    if not np.diff(np.sort(columns["id"])).all():
        return None  # the last annotation with an id stands in for all that have it
    document: dict[str, Any] = {
        key: [] if key == "annotations" else parse(raw) for key, raw in sections.items()
    }
    return document, bytes(text), columns | {"ignore": columns["iscrowd"] != 0}


def read_boxes(data: bytes) -> Columns | None:
    """A list of results, with the ids and areas that `loadRes` gives them."""
    decoder, parts = msgspec.json.Decoder(list[_Detection]), []
    try:
        for piece in _pieces(data):
            found = decoder.decode(piece)
            scores = _array([own.score for own in found], np.float64)
            parts.append(_placed(found) | {"score": scores})
    except _UNUSUAL:
        return None
    columns = joined(parts)
    if not len(boxes := columns["bbox"]):
        return None
    return columns | {"id": np.arange(1, len(boxes) + 1), "area": boxes[:, 2] * boxes[:, 3]}


def joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def taken(columns: Columns, rows: Array) -> Columns:
    return {name: values.take(rows, axis=0) for name, values in columns.items()}


def _pieces(data: bytes) -> Iterator[bytes]:
    """Short lists, whose records stay in cache. A cut in the wrong place makes invalid JSON."""
    start, view = 0, memoryview(data)
    while cut := _BETWEEN_RECORDS.search(data, start + _PIECE_BYTES):
        yield b"".join((b"[" if start else b"", view[start : cut.start()], b"}]"))
        start = cut.end()
    yield (b"[" if start else b"") + data[start:]


def _placed(records: list[Any]) -> Columns:
    sides = chain.from_iterable([own.bbox for own in records])
    return {
        "image_id": _array([own.image_id for own in records], np.int64),
        "category_id": _array([own.category_id for own in records], np.int64),
        "bbox": np.fromiter(sides, np.float64, 4 * len(records)).reshape(-1, 4),
    }


def _array(values: list[Any], kind: type) -> Array:
    return np.fromiter(values, kind, len(values))
