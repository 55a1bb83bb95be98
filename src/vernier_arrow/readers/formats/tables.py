"""Tables with a row per object, or a row per image whose cells hold its objects (Hugging Face's).

In a truth with a row per object, a row that has only an image declares an empty image.
"""

import numpy as np

from vernier_arrow.core.arrow import from_numpy, is_null
from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import plain_name
from vernier_arrow.geometry import FIELDS
from vernier_arrow.geometry.box import BOX
from vernier_arrow.geometry.oriented import POLY
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.columns import (
    declared_classes,
    image_columns,
    image_key,
    listed_images,
    object_rows,
    one_row_each,
    seen_images,
)
from vernier_arrow.readers.formats.shapes import shape_columns
from vernier_arrow.readers.formats.source import Content, Format, Source
from vernier_arrow.readers.tabular.nested import explode
from vernier_arrow.readers.tabular.records import Records

_SHAPES = tuple(name for field in FIELDS for name in (*field.spellings, field.tensor_key))


def table_content(records: Records) -> Content:
    """Tell from its columns' names whether a table holds detections.

    Two of a class, a score and a shape are enough. Proposals have no class, and a run that lacks
    one of the others must fail rather than be skipped.
    """
    if not records.columns:
        return Content.UNCLEAR
    names = set(map(plain_name, records.columns))

    def has(*spellings: str) -> bool:
        return not names.isdisjoint(map(plain_name, spellings))

    is_run = has(*fields.IMAGE) and (
        has(*fields.OBJECTS)
        or has(*fields.CLASS) + has(*fields.SCORE) + has(*_SHAPES) >= 2
        or (has(*fields.SCORE) and any(shape_columns(records, field) for field in FIELDS))
    )
    return Content.DETECTIONS if is_run else Content.OTHER_DATA


def _sniff_per_image(source: Source) -> Content | None:
    records = source.records
    if not records.find(*fields.OBJECTS) or records.find(*BOX.spellings, *POLY.spellings):
        return None
    return table_content(records)


def _read_per_image(source: Source) -> Dataset:
    records = source.records
    column = records.require("objects", fields.OBJECTS)
    if records.typed_by_hand:
        raise InputError(f"{records.name}: cells cannot hold lists here. Give a row per object.")
    objects, parent = explode(records, column)
    if not source.is_truth:
        keys = image_columns(records.take(parent)) if records.find(*fields.IMAGE) else {}
        return Dataset(object_rows(objects, source, **keys), seen=seen_images(records, source))
    images = one_row_each(records, image_key(records))
    rows = object_rows(objects, source, image_id=images.table["id"].take(from_numpy(parent)))
    return Dataset(rows, images, declared_classes(records, objects))


def _sniff_per_object(source: Source) -> Content | None:
    records = source.records
    is_described = records.find(*fields.IMAGE, *fields.CLASS) or shape_columns(records, BOX)
    return table_content(records) if is_described or not records.length else None


def _read_per_object(source: Source) -> Dataset:
    records = source.records
    if not source.is_truth:
        if records.typed_by_hand:
            _check_sheet(records)
        return Dataset(object_rows(records, source))
    key, boxes = image_key(records), shape_columns(records, BOX)
    images = listed_images(records.without(boxes), key)
    described = [*boxes, *shape_columns(records, POLY), records.require("classes", fields.CLASS)]
    rows = np.flatnonzero(~np.all([is_null(records.array(c)) for c in described], axis=0))
    objects, image = records.take(rows), images.table["id"].take(from_numpy(rows))
    return Dataset(
        object_rows(objects, source, image_id=image), images, declared_classes(records, objects)
    )


def _check_sheet(records: Records) -> None:
    """Check a sheet's header and rows. A header of detections alone is a run without any."""
    records.require("score", fields.SCORE)
    image = records.array(records.require("image_id", fields.IMAGE))
    if column := records.find(*fields.CLASS):
        records.refuse(
            is_null(records.array(column)) & ~is_null(image),
            lambda row: f"{column} is missing in the row for image {image[row].as_py()!r}.",
            "Fill it in or, if the row is a total or a note, remove it.",
            code="missing-value",
        )


PER_IMAGE = Format("a table with a row per image", _sniff_per_image, _read_per_image, is_table=True)
PER_OBJECT = Format(
    "COCO results, or another table with a row per object",
    _sniff_per_object,
    _read_per_object,
    is_table=True,
)
