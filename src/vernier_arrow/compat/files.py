"""COCO files as columns, without making a dict of each annotation.

`readers/` works out what a file means. Here nothing may be interpreted: a file is read just as
`json.load` would have it, or else not at all.
"""

import json
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import column, flat_values, is_numeric
from vernier_arrow.core.memory import without_collection
from vernier_arrow.core.threads import using_threads
from vernier_arrow.readers.tabular.like_records import like_records
from vernier_arrow.readers.tabular.tensors import float_array

Columns = dict[str, Array]  # named as an annotation's keys are

_UNUSUAL = (msgspec.DecodeError, OverflowError, UnicodeDecodeError)
PLACING = ("image_id", "category_id")
_NUMBERS, _WHOLE = (*PLACING, "score"), (*PLACING, "id", "iscrowd")


class _Object(msgspec.Struct, gc=False):
    image_id: float
    category_id: float
    bbox: tuple[float, float, float, float]
    id: float
    area: float
    iscrowd: float


def parse(data: bytes | msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(data)
    except _UNUSUAL:
        return json.loads(bytes(data))  # which also takes NaN, and raises what callers expect


@without_collection()
def read_truth(data: bytes) -> tuple[dict[str, Any], Columns] | None:
    """Read the document with its annotations left out, and their columns."""
    try:
        sections = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        objects = msgspec.json.decode(sections.get("annotations", b""), type=list[_Object])
    except _UNUSUAL:
        return None
    names = _Object.__struct_fields__
    columns = _with_whole_ids({n: float_array([*map(attrgetter(n), objects)]) for n in names})
    if columns is None or not np.diff(np.sort(columns["id"])).all():
        return None  # the last annotation with an id stands in for all that have it
    document: dict[str, Any] = {
        key: [] if key == "annotations" else parse(raw) for key, raw in sections.items()
    }
    return document, columns | {"ignore": columns["iscrowd"] != 0}


def read_boxes(data: bytes) -> Columns | None:
    """Read a list of results, with the ids and areas that `loadRes` gives them."""
    with using_threads(None):
        table = like_records(data, skip=["segmentation"])
    types = dict(zip(table.column_names, table.schema.types, strict=True)) if table else {}
    if (
        table is None
        or "caption" in types  # `loadRes` treats a file of captions differently
        or types.get("bbox") != pa.list_(pa.float64(), 4)
        or not all(name in types and is_numeric(types[name]) for name in _NUMBERS)
    ):
        return None
    boxes = flat_values(table["bbox"].chunk(0))[0].reshape(-1, 4)
    image, category, score = (column(table, name) for name in _NUMBERS)
    return _as_loaded(image, category, score, boxes)


def boxes_of_array(rows: Array) -> Columns | None:
    """Read rows of image id, x, y, width, height, score and category id, as `loadRes` does."""
    if rows.dtype != np.float64 or rows.shape[1:] != (7,) or not len(rows):
        return None
    return _as_loaded(rows[:, 0], rows[:, 6], rows[:, 5], rows[:, 1:5].copy())


def _as_loaded(image: Array, category: Array, score: Array, boxes: Array) -> Columns | None:
    columns = _with_whole_ids({"image_id": image, "category_id": category, "bbox": boxes})
    added = {"id": np.arange(1, len(boxes) + 1), "area": boxes[:, 2] * boxes[:, 3]}
    return columns and columns | added | {"score": score.astype(np.float64)}


def _with_whole_ids(given: dict[str, Array | None]) -> Columns | None:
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
