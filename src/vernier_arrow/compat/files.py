"""COCO files as columns, without making a dict of each annotation.

`readers/` works out what a file means. Here nothing may be interpreted: a file is read just as
`json.load` would have it, or else not at all.
"""

import json
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import column, flat_values, is_numeric
from vernier_arrow.core.memory import without_collection
from vernier_arrow.core.threads import using_threads
from vernier_arrow.geometry.box import box_area
from vernier_arrow.readers.tabular.like_records import like_records
from vernier_arrow.readers.tabular.tensors import float_array

Columns = dict[str, Array]  # named as an annotation's keys are

_UNUSUAL = (msgspec.DecodeError, OverflowError, UnicodeDecodeError)
PLACING = ("image_id", "category_id")
_NUMBERS, _WHOLE = (*PLACING, "score"), (*PLACING, "id", "iscrowd")
_FOUR_NUMBERS = pa.list_(pa.float64(), 4)


class _Placed(msgspec.Struct, gc=False):
    image_id: float
    category_id: float
    bbox: tuple[float, float, float, float]


class _Object(_Placed, gc=False):
    id: float
    area: float
    iscrowd: float


class _Detection(_Placed, gc=False):
    score: float
    caption: msgspec.UnsetType = msgspec.UNSET  # `loadRes` treats a file of captions differently


def parse(data: bytes | msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(data)
    except _UNUSUAL:
        return json.loads(bytes(data))  # which also takes NaN, and raises what callers expect


def read_truth(data: bytes) -> tuple[dict[str, Any], Columns] | None:
    """Read the document with its annotations left out, and their columns."""
    try:
        sections = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    except _UNUSUAL:
        return None
    columns = _of_structs(sections.get("annotations", b""), _Object)
    if columns is None or not np.diff(np.sort(columns["id"])).all():
        return None  # the last annotation with an id stands in for all that have it
    document: dict[str, Any] = {
        key: [] if key == "annotations" else parse(raw) for key, raw in sections.items()
    }
    return document, columns | {"ignore": columns["iscrowd"] != 0}


def read_boxes(data: bytes) -> Columns | None:
    """Read a list of results, with the ids and areas that `loadRes` gives them."""
    return _as_loaded(_of_like_records(data) or _of_structs(data, _Detection))


def boxes_of_array(rows: Array) -> Columns | None:
    """Read rows of image id, x, y, width, height, score and category id, as `loadRes` does."""
    if rows.dtype != np.float64 or rows.shape[1:] != (7,) or not len(rows):
        return None
    places: dict[str, Any] = {"image_id": 0, "category_id": 6, "score": 5, "bbox": slice(1, 5)}
    return _as_loaded(_with_whole_ids({name: rows[:, at].copy() for name, at in places.items()}))


def _as_loaded(columns: Columns | None) -> Columns | None:
    if columns is None:
        return None
    boxes, score = columns["bbox"], columns["score"].astype(np.float64, copy=False)
    return columns | {"id": np.arange(1, len(boxes) + 1), "area": box_area(boxes), "score": score}


def _of_like_records(data: bytes) -> Columns | None:
    with using_threads(None):
        table = like_records(data, skip=["segmentation"])
    types = dict(zip(table.column_names, table.schema.types, strict=True)) if table else {}
    has_numbers = all(name in types and is_numeric(types[name]) for name in _NUMBERS)
    if not (table and has_numbers) or "caption" in types or types.get("bbox") != _FOUR_NUMBERS:
        return None
    boxes = flat_values(table["bbox"].chunk(0))[0].reshape(-1, 4)
    return _with_whole_ids({name: column(table, name) for name in _NUMBERS} | {"bbox": boxes})


@without_collection()
def _of_structs(text: bytes | msgspec.Raw, kind: Any) -> Columns | None:
    try:
        rows = msgspec.json.decode(text, type=list[kind])
    except _UNUSUAL:
        return None
    names = (field.name for field in msgspec.structs.fields(kind) if field.required)
    return _with_whole_ids({name: float_array([*map(attrgetter(name), rows)]) for name in names})


def _with_whole_ids(given: Mapping[str, Array | None]) -> Columns | None:
    """Turn ids that were read as floats into integers. None unless they are surely exact."""
    columns = {}
    for name, values in given.items():
        if values is None:
            return None
        if name in _WHOLE and values.dtype.kind == "f":
            if not ((np.abs(values) < 2**53) & (values == np.rint(values))).all():
                return None
            values = values.astype(np.int64)
        columns[name] = values
    return columns


def joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def taken(columns: Columns, rows: Array) -> Columns:
    return {name: values.take(rows, axis=0) for name, values in columns.items()}
