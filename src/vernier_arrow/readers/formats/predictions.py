"""A model's output: `boxes`, `scores` and `labels` for each image, in rows or by image id.

This is its one reader, for files, `Evaluator`, `StreamingEvaluator` and `run`. torchvision's
targets, which have no scores, are a truth of the same form.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import flatten, from_numpy, is_list
from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.settings import Reading
from vernier_arrow.core.text import plain_name
from vernier_arrow.geometry.base import Geometry
from vernier_arrow.geometry.keypoints import KEYPOINTS
from vernier_arrow.geometry.mask import MASK
from vernier_arrow.geometry.oriented import POLY
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.columns import (
    image_columns,
    image_key,
    object_rows,
    one_row_each,
    seen_images,
)
from vernier_arrow.readers.formats.dense_masks import encoded_column
from vernier_arrow.readers.formats.source import Content, Format, Source
from vernier_arrow.readers.formats.tables import table_content
from vernier_arrow.readers.tabular.nested import explode_lists
from vernier_arrow.readers.tabular.records import Records, Values
from vernier_arrow.readers.tabular.sources import Document
from vernier_arrow.readers.tabular.tensors import arrow_lists, end_to_end, plain, plain_list

_OF_TRUTH = {"iscrowd": fields.CROWD, "ignore": ("ignore", "difficult"), "area": ("area",)}
_PREDICTED = frozenset(map(plain_name, (*fields.BOX, *fields.POLY, *fields.SCORE, *fields.CLASS)))
_NOTHING = np.zeros(0)


def _sniff(source: Source) -> Content | None:
    images = _keyed_by_image(source.opened, source.name) or source.records
    is_counted = images.find(*(fields.CLASS if source.is_truth else fields.SCORE))
    return table_content(images) if is_counted else None


def _read(source: Source) -> Dataset | None:
    images = _keyed_by_image(source.opened, source.name) or source.records
    counted_by = images.find(*(fields.CLASS if source.is_truth else fields.SCORE))
    if images.typed_by_hand or not counted_by or not _holds_lists(images, counted_by):
        return None
    images = _with_plain_ids(images)
    return replace(outputs_dataset(images, source), seen=seen_images(images, source))


MODEL_OUTPUT = Format("boxes, scores and labels for each image", _sniff, _read, is_table=True)


def _keyed_by_image(opened: Records | Document, name: str) -> Records | None:
    """Turn `{image_id: prediction}` into a row for each image. None for any other source."""
    if isinstance(opened, Records) or not all(isinstance(v, Mapping) for v in opened.values()):
        return None
    if _PREDICTED.isdisjoint(map(plain_name, next(filter(None, opened.values()), ()))):
        return None
    ids = [plain(key) for key in opened]
    rows = [{**row, "image_id": key} for key, row in zip(ids, opened.values(), strict=True)]
    return Records.from_rows(rows, name, lambda row: f"image {ids[row]}")


def _default_reading(images: Records) -> Reading:
    """Give the box format that a name implies: a model's `boxes` are xyxy, COCO's `bbox` is not."""
    has_corners = images.find(*fields.CORNER_BOXES) and not images.find("bbox", "box")
    return Reading("xyxy" if has_corners else None)


def outputs_dataset(images: Records, source: Source) -> Dataset:
    """Make canonical tables of a record for each image."""
    columns = output_columns(images, source.geometry, source.is_truth)
    columns = {name: column for name, column in columns.items() if _holds_lists(images, column)}
    counted_by = images.find(*(fields.CLASS if source.is_truth else fields.SCORE))
    assert counted_by is not None
    lists = _without_gaps(images, columns, counted_by, source)
    if points := columns.get(KEYPOINTS.column):
        _check_points(images, lists[points])
    images = images.with_columns({column: _joined(cells) for column, cells in lists.items()})
    objects, parent = explode_lists(images, [*lists])
    if dense := objects.find(MASK.tensor_key):
        objects = objects.with_columns({MASK.column: encoded_column(objects, dense)})
    defaults, entry = _default_reading(objects), from_numpy(parent)
    if not source.is_truth:
        ids = {name: values.take(entry) for name, values in image_columns(images).items()}
        return Dataset(object_rows(objects, source, **ids, entry=entry), defaults=defaults)
    listed = one_row_each(images, image_key(images))
    rows = object_rows(objects, source, image_id=listed.table["id"].take(entry))
    return Dataset(
        rows if objects.find("area") else rows.replacing(area=None), listed, None, defaults
    )


def output_columns(images: Records, geometry: Geometry, is_truth: bool) -> dict[str, str]:
    """Find the columns that may have an element per object, by what they hold."""
    shape = geometry.field
    spellings: dict[str, tuple[str, ...]] = {"class": fields.CLASS, "name": fields.CLASS_NAME}
    spellings |= _OF_TRUTH if is_truth else {"score": fields.SCORE}
    spellings |= {field.column: field.spellings for field in geometry.fields(is_truth)}
    spellings[shape.column] += (shape.tensor_key,)
    if not images.find(*spellings[shape.column]):
        spellings[POLY.column] = POLY.spellings  # so that the refusal can name them
    columns: dict[str, str] = {}
    for name, choices in spellings.items():
        if column := images.without(columns.values()).find(*choices):
            columns[name] = column
    return columns


def _holds_lists(images: Records, column: str) -> bool:
    cells = images.columns[column]()
    if isinstance(cells, pa.Array):
        return is_list(cells.type)
    first = next((cell for cell in cells if cell is not None), None)
    return getattr(first, "ndim", 0) > 0 or isinstance(plain(first), list | tuple)


def _with_plain_ids(images: Records) -> Records:
    """Unwrap the ids, which a data loader wraps in tensors."""
    key = images.find(*fields.IMAGE_ID)
    if not key or isinstance(cells := images.columns[key](), pa.Array):
        return images
    ids = [
        cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in map(plain, cells)
    ]
    return images.with_columns({key: ids})


def _without_gaps(
    images: Records, columns: dict[str, str], counted_by: str, source: Source
) -> dict[str, Values]:
    """Load the columns, and settle the optional ones that some images with objects lack."""
    lists = {column: images.columns[column]() for column in (counted_by, *columns.values())}
    counts = _counts(lists[counted_by])
    for name, column in columns.items():
        cells = lists[column]
        if column == counted_by or name == source.geometry.field.column:
            continue
        is_gap = (_counts(cells) == 0) & (counts > 0)
        if not is_gap.any():
            continue
        if source.is_truth:
            if name in _OF_TRUTH and not isinstance(cells, pa.Array):
                pairs = zip(cells, counts.tolist(), strict=True)
                lists[column] = [[None] * count if cell is None else cell for cell, count in pairs]
        elif name != "class" or is_gap.sum() == np.count_nonzero(counts):
            del lists[column]  # as in any format, boxes that only some masks have set no size
    return lists


def _counts(cells: Values) -> Array:
    """Count each image's elements. A value that is no list counts as one, and is refused later."""
    if isinstance(cells, pa.Array):
        return np.diff(flatten(cells)[1])
    return np.array([len(cell) if type(cell) is list else _length(cell) for cell in cells])


def _length(cell: Any) -> int:
    if getattr(cell, "ndim", 0) > 0 or isinstance(cell := plain_list(cell), list):
        return len(cell)
    return int(cell is not None)


def _check_points(images: Records, cells: Values) -> None:
    """Refuse keypoints whose axes are swapped, which would otherwise have the right count."""
    for row, cell in enumerate(() if isinstance(cells, pa.Array) else cells):
        if getattr(cell, "ndim", 0) == 3 and len(cell) and cell.shape[2] not in (2, 3):
            problem = f"keypoints has the shape {tuple(cell.shape)}."
            fix = "Give (n, k, 3) for x, y and visibility, or (n, k, 2)."
            raise images.error(row, problem, fix, code="bad-keypoints")


def _joined(cells: Values) -> Values:
    """Join the images' arrays into one Arrow column, without a Python object for each number.

    Anything else stays as it is, for `explode_lists`, which can name an element that is wrong.
    """
    if isinstance(cells, pa.Array):
        return cells
    arrays = [_NOTHING if c is None or (type(c) is list and not c) else c for c in cells]
    joined = end_to_end(arrays)
    return arrow_lists(*joined) if joined and joined[0].size else cells
