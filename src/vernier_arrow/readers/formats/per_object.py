"""A table with a row per object. In a truth, a row with only an image declares an empty image."""

import numpy as np

from vernier_arrow.core.arrow import from_numpy, is_null
from vernier_arrow.core.canonical import Dataset
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.columns import (
    Request,
    declared_classes,
    image_key,
    listed_images,
    object_rows,
)
from vernier_arrow.readers.formats.corners import corner_columns
from vernier_arrow.readers.formats.shapes import shape_columns
from vernier_arrow.readers.tabular.records import Records


def read_per_object(request: Request) -> Dataset | None:
    records = request.records
    is_described = records.find(*fields.IMAGE, *fields.CLASS) or shape_columns(records, "bbox")
    if records.length and not is_described:
        return None
    if not request.is_truth:
        if records.typed_by_hand:
            _check_sheet(records)
        return Dataset(object_rows(records, request))
    key, boxes = image_key(records), shape_columns(records, "bbox")
    images = listed_images(records.without(boxes), key)
    described = [*boxes, *corner_columns(records), records.require("classes", fields.CLASS)]
    rows = np.flatnonzero(~np.all([is_null(records.array(c)) for c in described], axis=0))
    objects, image = records.take(rows), images.table["id"].take(from_numpy(rows))
    return Dataset(
        object_rows(objects, request, image_id=image), images, declared_classes(records, objects)
    )


def _check_sheet(records: Records) -> None:
    """A header alone is a run without detections, provided that it is a header of detections."""
    records.require("score", fields.SCORE)
    image = records.array(records.require("image_id", fields.IMAGE))
    if column := records.find(*fields.CLASS):
        records.refuse(
            is_null(records.array(column)) & ~is_null(image),
            lambda row: f"{column} is missing in the row for image {image[row].as_py()!r}.",
            "Fill it in or, if the row is a total or a note, remove it.",
        )
